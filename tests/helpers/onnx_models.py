"""Hand-built ONNX graphs, and ONNX Runtime as their reference."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from tlc.importers.sources.onnx.trees import MODES


def make_onnx_predictor(graph, dtype=np.float32):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return lambda rows: session.run(None, {"X": rows.astype(dtype)})[0].ravel()


def make_onnx_model(nodes, ml_version, input_type=TensorProto.FLOAT, output=TensorProto.INT64):
    inputs = [helper.make_tensor_value_info("X", input_type, [None, 1])]
    graph = helper.make_graph(nodes, "model", inputs, [helper.make_tensor_value_info("label", output, None)])
    versions = [helper.make_opsetid("ai.onnx.ml", ml_version), helper.make_opsetid("", 21)]
    return helper.make_model(graph, opset_imports=versions, ir_version=10)


def make_ensemble_node(mode, tracks_missing, dtype, output="scores", **changes):
    """Two trees, each with one split of the same mode."""
    attributes = {
        "n_targets": 3,
        "tree_roots": [0, 1],
        "nodes_modes": numpy_helper.from_array(np.full(2, MODES.index(mode), np.uint8)),
        "nodes_featureids": [0, 0],
        "nodes_splits": numpy_helper.from_array(np.array([0.1, -1.5], dtype)),
        "nodes_truenodeids": [0, 2],
        "nodes_trueleafs": [1, 1],
        "nodes_falsenodeids": [1, 3],
        "nodes_falseleafs": [1, 1],
        "nodes_missing_value_tracks_true": [tracks_missing, tracks_missing],
        "leaf_targetids": [0, 1, 2, 2],
        "leaf_weights": numpy_helper.from_array(np.array([1, 2, 1.5, -1], dtype)),
    }
    if mode == "BRANCH_MEMBER":
        attributes["membership_values"] = numpy_helper.from_array(np.array([1, 4, 0, np.nan, 4, 7, np.nan], dtype))
    return helper.make_node("TreeEnsemble", ["X"], [output], domain="ai.onnx.ml", **attributes | changes)
