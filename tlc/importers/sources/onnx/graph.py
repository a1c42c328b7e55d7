"""Parses an ONNX graph: one input, optional scaling and projection, one classifier, and its label as an output."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from tlc.importers.preprocessing import CAST_FLOAT32, Step, count_output_columns
from tlc.importers.source import NumericSplit, SourceModel, UnsupportedModelError, add_linear_value, build_argmax_tree
from tlc.importers.sources.onnx import trees
from tlc.importers.sources.onnx.operators import check_node, check_opsets
from tlc.model.definition import Label
from tlc.support.errors import InputError
from tlc.support.limits import MAX_CLASSES, MAX_FEATURES, check_count

TREE_PARSERS = {
    "TreeEnsembleClassifier": trees.parse_classifier,
    "TreeEnsembleRegressor": trees.parse_regressor,
    "TreeEnsemble": trees.parse_ensemble,
}
PREDICTORS = (*TREE_PARSERS, "LinearClassifier", "LinearRegressor")
OPERATIONS: dict[str, Any] = {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide"}
INPUT_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64)
LABEL_PRESERVING_OPERATORS = ("Identity", "Reshape", "Flatten", "Squeeze", "Concat")


def parse_graph(model: ModelProto) -> SourceModel:
    check_opsets(model)
    graph = _Graph(model)
    classifier_nodes = [node for node in model.graph.node if node.op_type in PREDICTORS]
    if len(classifier_nodes) != 1:
        operator_names = ", ".join(sorted({str(node.op_type) for node in model.graph.node}))
        raise UnsupportedModelError(
            f"an ONNX graph of {operator_names or 'nothing'}: expected exactly one of {', '.join(PREDICTORS)}; "
            "`tlc shrink` takes any other graph as a teacher"
        )
    [node] = classifier_nodes
    attributes = _read_attributes(node)
    if node.op_type.endswith("Regressor"):
        if (transform := attributes.get("post_transform", "NONE")) != "NONE":
            raise UnsupportedModelError(f"a {node.op_type} with post_transform={transform}: it has a link function")
        if attributes.get("n_targets", attributes.get("targets", 1)) != 1:
            raise UnsupportedModelError(f"a multi-output {node.op_type}")
    labels = [label for key in attributes if key.startswith("classlabels_") for label in attributes[key]]
    check_count(len(labels) or 1, MAX_CLASSES, "classes")
    if node.op_type.endswith("Classifier") and not labels and node.op_type != "LinearClassifier":
        raise InputError(f"the {node.op_type} has no class labels")
    column_count, steps, is_double = graph.parse_preprocessing(
        node.input[0], _count_linear_inputs(attributes, len(labels))
    )
    source = SourceModel(f"ONNX {node.op_type}", column_count, None, labels, [], steps=steps)
    if node.op_type == "LinearClassifier":
        source = _parse_linear(attributes, source)
    elif node.op_type == "LinearRegressor":
        [bias] = attributes.get("intercepts", [0])
        source = add_linear_value(source, np.array(attributes["coefficients"], dtype=float), bias)
    else:
        source = TREE_PARSERS[node.op_type](
            attributes, replace(source, score_dtype="float64" if is_double else "float32")
        )
    if not column_count:
        source = _bound_open_width(source)
    return replace(source, classes=graph.trace_labels(node, source.classes))


def _count_linear_inputs(attributes: dict[str, Any], class_count: int) -> int:
    """0 for a tree ensemble."""
    return len(attributes.get("coefficients", ())) // (len(attributes.get("intercepts", ())) or class_count or 1)


def _bound_open_width(source: SourceModel) -> SourceModel:
    """The input has at least the columns that the trees read."""
    used_columns = [split.column for split in source.iter_nodes(NumericSplit)]
    column_count = check_count(max([0, *used_columns]) + 1, MAX_FEATURES, "features")
    return replace(source, column_count=column_count, has_open_width=True)


def _read_tensor(tensor: TensorProto) -> np.ndarray:
    if tensor.data_location == TensorProto.EXTERNAL:
        raise InputError("the ONNX model has external tensor data; save it as a single file")
    return numpy_helper.to_array(tensor)


def _read_attributes(node: NodeProto) -> dict[str, Any]:
    check_node(node)

    def decode_attribute(attribute: AttributeProto) -> Any:
        if attribute.type == AttributeProto.TENSOR:
            return _read_tensor(attribute.t).ravel().tolist()
        if attribute.type == AttributeProto.STRINGS:
            return [text.decode() for text in attribute.strings]
        return (
            attribute.s.decode() if attribute.type == AttributeProto.STRING else helper.get_attribute_value(attribute)
        )

    return {str(attribute.name): decode_attribute(attribute) for attribute in node.attribute}


def _parse_linear(attributes: dict[str, Any], source: SourceModel) -> SourceModel:
    weights = np.array(attributes["coefficients"], dtype=float).reshape(
        -1, count_output_columns(source.steps, source.column_count)
    )
    biases = np.zeros(len(weights)) + attributes.get("intercepts", 0)
    if len(weights) == 1 and len(source.classes) != 2:
        source = replace(source, classes=(0, 1))
    if max(len(weights), 2) != len(source.classes):
        raise InputError(f"there are {len(weights)} rows of coefficients for {len(source.classes)} classes")
    return replace(source, trees=[build_argmax_tree(weights, biases)], accepts_missing=False)


class _Graph:
    def __init__(self, model: ModelProto) -> None:
        self.graph = graph = model.graph
        self.producers = {name: node for node in graph.node for name in node.output}
        self.constants = {tensor.name: _read_tensor(tensor) for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].type == AttributeProto.TENSOR:
                check_node(node)
                self.constants[node.output[0]] = _read_tensor(node.attribute[0].t)
            elif node.op_type == "Sqrt" and node.input[0] in self.constants:  # emitted for PCA whitening
                check_node(node)
                self.constants[node.output[0]] = np.sqrt(self.constants[node.input[0]])

    def parse_preprocessing(self, name: str, classifier_width: int) -> tuple[int, tuple[Step, ...], bool]:
        """The column count (0 if open), the steps from the input to the named value, and whether that is float64."""
        nodes: list[NodeProto] = []
        while name in self.producers and len(nodes) < len(self.graph.node):
            nodes.insert(0, self.producers[name])
            name = nodes[0].input[0]
            if nodes[0].op_type not in (*OPERATIONS, "MatMul", "Scaler", "Cast", "Identity") or any(
                other not in self.constants for other in nodes[0].input[1:]
            ):
                raise UnsupportedModelError(
                    f"this {nodes[0].op_type} before an ONNX classifier; only scalers and PCA are supported"
                )
        tensor = {value.name: value for value in self.graph.input}[name].type.tensor_type
        if tensor.elem_type not in INPUT_TYPES or len(tensor.shape.dim) > 2:
            raise UnsupportedModelError(f"the ONNX input {name!r}, which is not a matrix of floats or integers")
        declared_width = max(tensor.shape.dim[-1].dim_value, 0) if tensor.shape.dim else 0
        column_count = check_count(
            declared_width or self._infer_width(nodes, classifier_width), MAX_FEATURES, "features", 0
        )
        if tensor.elem_type not in (TensorProto.FLOAT, TensorProto.DOUBLE) and any(
            n.op_type in OPERATIONS for n in nodes[:1]
        ):
            raise UnsupportedModelError("integer arithmetic before an ONNX classifier")
        is_double = tensor.elem_type == TensorProto.DOUBLE or (
            tensor.elem_type != TensorProto.FLOAT
            and any(_read_attributes(n).get("to") == TensorProto.DOUBLE for n in nodes[:1])
        )
        steps = [] if is_double else [CAST_FLOAT32]
        for node in nodes:
            attributes, width = _read_attributes(node), count_output_columns(steps, column_count)
            if node.op_type == "Cast":
                if attributes["to"] not in (TensorProto.FLOAT, TensorProto.DOUBLE):
                    raise UnsupportedModelError("a Cast to anything but a float before an ONNX classifier")
                is_double = attributes["to"] == TensorProto.DOUBLE
            for step in self._parse_steps(node, attributes, width):
                steps += [step] if is_double else [step, CAST_FLOAT32]  # float32 arithmetic rounds after each operation
            is_double &= node.op_type != "Scaler"  # its output is always float32
            steps += [] if is_double or (steps[-1:] and steps[-1] is CAST_FLOAT32) else [CAST_FLOAT32]
        return column_count, tuple(steps), is_double

    def _infer_width(self, nodes: list[NodeProto], classifier_width: int) -> int:
        """The input width that the first operand with a value per column implies, or else `classifier_width`."""
        has_scalar_operand = False
        for node in nodes:
            operands = [self.constants[name] for name in node.input[1:]]
            if node.op_type == "MatMul":
                return len(operands[0])
            if node.op_type == "Scaler":
                operands = list(_read_attributes(node).values())
            if (width := max(map(np.size, operands), default=0)) > 1:
                return width
            has_scalar_operand |= bool(operands)
        if has_scalar_operand and not classifier_width:
            raise UnsupportedModelError(
                "an ONNX input of open width that is scaled by scalars alone; declare its width"
            )
        return classifier_width

    def _parse_steps(self, node: NodeProto, attributes: dict[str, Any], width: int) -> list[Step]:
        def broadcast_row(numbers: Any) -> np.ndarray:
            return np.broadcast_to(np.asarray(numbers, dtype=float), (1, width))[0]

        if node.op_type == "Scaler":
            return [
                Step("subtract", broadcast_row(attributes["offset"])),
                Step("multiply", broadcast_row(attributes["scale"])),
            ]
        if node.op_type == "MatMul":
            return [Step("project", self.constants[node.input[1]].astype(float).reshape(width, -1))]
        if node.op_type in OPERATIONS:
            return [Step(OPERATIONS[node.op_type], broadcast_row(self.constants[node.input[1]]))]
        return []

    def trace_labels(self, classifier_node: NodeProto, classes: Sequence[Label]) -> Sequence[Label]:
        """Follows the classifier's output to the graph's outputs, and refuses any unsupported operator on that path."""
        # For each value on the path: its classes, and whether it still holds scores.
        traced_values = {
            classifier_node.output[0]: (classes, classifier_node.op_type == "TreeEnsemble" and bool(classes))
        }
        for node in self.graph.node:
            if inputs := [traced_values[name] for name in node.input if name in traced_values]:
                classes, is_scores = inputs[0]
                traced_values[node.output[0]] = (
                    (classes, _preserves_scores(node)) if is_scores else (self._map_labels(node, classes), False)
                )
        outputs = [traced_values[output.name] for output in self.graph.output if output.name in traced_values]
        if not outputs:
            raise UnsupportedModelError("an ONNX graph whose outputs do not come from its classifier's label")
        return min(outputs, key=lambda output: output[1])[0]  # the first label output, if there is one

    def _map_labels(self, node: NodeProto, classes: Sequence[Label]) -> Sequence[Label]:
        """The classes after a node that takes the label."""
        if node.op_type in ("Gather", "ArrayFeatureExtractor") and node.input[0] in self.constants and classes:
            check_node(node)
            names = self.constants[node.input[0]]
            if names.ndim == 1 or (node.op_type != "Gather" and names.size == names.shape[-1]):
                return [names.ravel().tolist()[int(index)] for index in classes]
        elif node.op_type == "Cast" and (classes or _read_attributes(node)["to"] in INPUT_TYPES[:2]):
            dtype = helper.tensor_dtype_to_np_dtype(_read_attributes(node)["to"])
            return np.array(classes).astype(str if dtype.kind == "O" else dtype).tolist()
        elif node.op_type in LABEL_PRESERVING_OPERATORS and (node.op_type != "Concat" or len(node.input) == 1):
            check_node(node)
            return classes
        role = "classifier" if classes else "regressor, such as a link function"
        raise UnsupportedModelError(f"this {node.op_type} after an ONNX {role}")


def _preserves_scores(node: NodeProto) -> bool:
    """Whether a node that takes the scores gives scores in the same order. If not, it gives the largest one's index."""
    if node.op_type in ("ArgMax", "Softmax", "Identity", "ZipMap"):
        attributes = _read_attributes(node)
        axis = attributes.get("axis", 0 if node.op_type == "ArgMax" else 1)
        if axis in (1, -1) and not attributes.get("select_last_index"):
            return node.op_type != "ArgMax"
    raise UnsupportedModelError(f"this {node.op_type} after an ONNX classifier")
