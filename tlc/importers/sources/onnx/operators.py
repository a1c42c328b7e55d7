"""The ONNX operators, attributes and opsets that tlc has classified. Anything else on the label's path is refused."""

from onnx import ModelProto, NodeProto

from tlc.importers.source import UnsupportedModelError
from tlc.importers.sources.field_table import FieldTable

ML_DOMAIN = "ai.onnx.ml"
MAX_OPSETS = {"": 29, ML_DOMAIN: 5}

TREE_NODES = "nodes_featureids nodes_modes nodes_truenodeids nodes_falsenodeids nodes_missing_value_tracks_true"
ML_OPERATORS = {
    "TreeEnsembleClassifier": FieldTable(
        f"{TREE_NODES} nodes_treeids nodes_nodeids nodes_values nodes_values_as_tensor class_ids class_treeids "
        "class_nodeids class_weights class_weights_as_tensor base_values base_values_as_tensor classlabels_int64s "
        "classlabels_strings post_transform",
        harmless="nodes_hitrates nodes_hitrates_as_tensor",
    ),
    "TreeEnsemble": FieldTable(
        f"{TREE_NODES} nodes_splits nodes_trueleafs nodes_falseleafs tree_roots leaf_targetids leaf_weights "
        "membership_values n_targets aggregate_function post_transform",
        harmless="nodes_hitrates",
    ),
    "LinearClassifier": FieldTable(
        "coefficients intercepts classlabels_ints classlabels_strings", harmless="multi_class post_transform"
    ),
    "TreeEnsembleRegressor": FieldTable(
        f"{TREE_NODES} nodes_treeids nodes_nodeids nodes_values nodes_values_as_tensor target_ids target_treeids "
        "target_nodeids target_weights target_weights_as_tensor base_values base_values_as_tensor n_targets "
        "aggregate_function post_transform",
        harmless="nodes_hitrates nodes_hitrates_as_tensor",
    ),
    "LinearRegressor": FieldTable("coefficients intercepts targets post_transform"),
    "Scaler": FieldTable("offset scale"),
    "ArrayFeatureExtractor": FieldTable(),
    "ZipMap": FieldTable(harmless="classlabels_int64s classlabels_strings"),
}
OPERATORS = ML_OPERATORS | {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), FieldTable(harmless="consumed_inputs")),
    "MatMul": FieldTable(),
    "Sqrt": FieldTable(harmless="consumed_inputs"),
    "Constant": FieldTable("value"),
    "Cast": FieldTable("to", harmless="saturate round_mode"),  # those two apply to 8-bit floats alone
    "Identity": FieldTable(),
    "Reshape": FieldTable(harmless="allowzero shape consumed_inputs"),
    "Flatten": FieldTable(harmless="axis"),
    "Squeeze": FieldTable(harmless="axes"),
    "Concat": FieldTable(harmless="axis"),  # of one input
    "Gather": FieldTable(harmless="axis"),  # from a vector
    "Softmax": FieldTable("axis"),
    "ArgMax": FieldTable("axis select_last_index", harmless="keepdims"),
}


def check_opsets(model: ModelProto) -> None:
    for opset in model.opset_import:
        domain = _normalise_domain(opset.domain)
        if domain in MAX_OPSETS and opset.version > MAX_OPSETS[domain]:
            raise UnsupportedModelError(
                f"ONNX opset {opset.version} of {domain or 'ai.onnx'}; export with opset {MAX_OPSETS[domain]} or lower"
            )
    for function in model.functions:
        if _normalise_domain(function.domain) in MAX_OPSETS:
            raise UnsupportedModelError(
                f"an ONNX model that defines its own function {function.name!r} in a standard domain"
            )


def check_node(node: NodeProto) -> None:
    if _normalise_domain(node.domain) != (ML_DOMAIN if node.op_type in ML_OPERATORS else ""):
        raise UnsupportedModelError(f"the ONNX operator {node.op_type} of the domain {node.domain!r}")
    names = [str(attribute.name) for attribute in node.attribute]
    OPERATORS[node.op_type].check_names(names, f"ONNX {node.op_type} attribute")


def _normalise_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain
