"""Runs any ONNX graph of one input on a row matrix, with the reference evaluator of the `onnx` package."""

import math
from typing import Any

import numpy as np
from onnx import ModelProto, helper
from onnx.reference import ReferenceEvaluator

from tlc.support.errors import InputError


class GraphFunction:
    """A row is reshaped to the input's shape in row-major order. `classes` are those of a `ZipMap`, if there is one."""

    def __init__(self, original: ModelProto) -> None:
        (model := ModelProto()).CopyFrom(original)
        graph, self.classes = model.graph, None
        constants = {tensor.name for tensor in graph.initializer}
        if len(inputs := [value for value in graph.input if value.name not in constants]) != 1:
            raise InputError(f"an ONNX teacher must have one input, got {len(inputs)}; pass a function that calls it")
        for node in graph.node:
            if node.op_type == "ZipMap":  # the evaluator lacks it, and it only labels the columns
                labels = helper.get_attribute_value(node.attribute[0])
                self.classes = [label.decode() if isinstance(label, bytes) else label for label in labels]
                node.CopyFrom(helper.make_node("Identity", node.input, node.output))
        try:
            self.evaluator = ReferenceEvaluator(model)
        except Exception as error:  # an unknown operator or domain raises one of several types
            raise InputError(
                f"cannot evaluate the ONNX graph: {str(error).partition(chr(10))[0][:200]}; "
                "export it with standard operators, or pass a function that runs it"
            ) from error
        self.input_name, tensor = inputs[0].name, inputs[0].type.tensor_type
        self.dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        self.batch_size, *shape = [dimension.dim_value for dimension in tensor.shape.dim] or [0]
        self.row_shape = shape if shape and min(shape) > 0 else [-1]
        self.column_count = math.prod(self.row_shape) if self.row_shape != [-1] else None

    def __call__(self, rows: Any) -> np.ndarray:
        """The first output of floats, or else the first output."""
        rows = np.asarray(rows).astype(self.dtype).reshape(len(rows), *self.row_shape)
        size = self.batch_size if self.batch_size > 0 else len(rows)
        padded = np.resize(rows, (-(-len(rows) // size) * size, *rows.shape[1:]))
        parts = []
        for start in range(0, len(padded), size):
            outputs: Any = self.evaluator.run(None, {self.input_name: padded[start : start + size]})
            parts.append(next((output for output in outputs if output.dtype.kind == "f"), outputs[0]).reshape(size, -1))
        return np.concatenate(parts)[: len(rows)]
