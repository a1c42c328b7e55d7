"""Imported ONNX models against ONNX Runtime."""

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import tlc
from tests.helpers.imported_models import assert_same_labels, load_real_rows
from tests.helpers.onnx_models import make_ensemble_node, make_onnx_model, make_onnx_predictor
from tlc.importers.sources.onnx.trees import MODES
from tlc.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.* rows? had")
ROWS = np.array([[value] for value in (-2, -1.5, 0, 0.1, 0.25, 1, 4, 7)])


def make_classifier_stump(mode="BRANCH_LEQ", tracks_missing=0, input_type=TensorProto.FLOAT, **changes):
    attributes = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": [mode, "LEAF", "LEAF"],
        "nodes_values": [0.25, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "nodes_missing_value_tracks_true": [tracks_missing, 0, 0],
        "class_treeids": [0, 0],
        "class_nodeids": [1, 2],
        "class_ids": [1, 2],
        "class_weights": [1.0, 1.0],
        "classlabels_int64s": [3, 7, 9],
    }
    node = helper.make_node(
        "TreeEnsembleClassifier", ["X"], ["label", "scores"], domain="ai.onnx.ml", **attributes | changes
    )
    return make_onnx_model([node], 3, input_type)


@pytest.mark.parametrize("tracks_missing", [0, 1])
@pytest.mark.parametrize("mode", MODES[:-1])
def test_classifier_branch_mode_matches_runtime(mode, tracks_missing, tmp_path):
    graph = make_classifier_stump(mode, tracks_missing)
    assert_same_labels(tlc.from_estimator(graph), make_onnx_predictor(graph), ROWS, tmp_path)


@pytest.mark.parametrize(("tracks_missing", "dtype"), [(0, np.float32), (1, np.float64)])
@pytest.mark.parametrize("mode", MODES)
def test_ensemble_branch_mode_matches_runtime(mode, tracks_missing, dtype, tmp_path):
    nodes = [make_ensemble_node(mode, tracks_missing, dtype), helper.make_node("ArgMax", ["scores"], ["label"], axis=1)]
    graph = make_onnx_model(nodes, 5, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    model = tlc.from_estimator(graph)
    assert model.features[0].encoding == np.dtype(dtype).name
    assert_same_labels(model, make_onnx_predictor(graph, dtype), ROWS, tmp_path)


def test_single_logistic_score_matches_runtime(tmp_path):
    weights = numpy_helper.from_array(np.array([1, -2, 1.5, -0.5], np.float32))
    node = make_ensemble_node("BRANCH_LT", 0, np.float32, n_targets=1, leaf_targetids=[0] * 4, leaf_weights=weights)
    nodes = [node, helper.make_node("Identity", ["scores"], ["label"])]
    graph = make_onnx_model(nodes, 5, output=TensorProto.FLOAT)
    scores = make_onnx_predictor(graph)
    assert tlc.from_estimator(graph).predict(ROWS) == pytest.approx(np.ravel(scores(ROWS)))
    node.attribute.append(helper.make_attribute("post_transform", 2))
    model = tlc.from_estimator(make_onnx_model(nodes, 5, output=TensorProto.FLOAT))
    assert_same_labels(model, lambda rows: (scores(rows) > 0).astype(int), ROWS, tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"class_weights": [0.5, 0.7]},
        {"class_weights": [-0.2, 0.3], "post_transform": "LOGISTIC"},
        {"class_weights": [-0.2, 0.7], "base_values": [-0.4]},
        {"class_weights": [0.2, 0.7], "class_ids": [1, 1]},
    ],
    ids=str,
)
def test_binary_single_score_matches_runtime(changes, tmp_path):
    graph = make_classifier_stump(**{"class_ids": [0, 0], "classlabels_int64s": [5, 8]} | changes)
    assert_same_labels(tlc.from_estimator(graph), make_onnx_predictor(graph), ROWS, tmp_path)


def test_float32_threshold_on_float64_input_matches_runtime(tmp_path):
    graph = make_classifier_stump(input_type=TensorProto.DOUBLE, nodes_values=[0.1, 0.0, 0.0])
    assert_same_labels(tlc.from_estimator(graph), make_onnx_predictor(graph, np.float64), ROWS, tmp_path)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "stages",
    [
        [DecisionTreeClassifier(random_state=0)],
        [RandomForestClassifier(4, max_depth=3, random_state=0)],
        [GradientBoostingClassifier(n_estimators=3, learning_rate=0.5, random_state=0)],
        [StandardScaler(), DecisionTreeClassifier(random_state=0)],
        [MinMaxScaler(), DecisionTreeClassifier(random_state=0)],
    ],
    ids=lambda stages: "-".join(type(stage).__name__ for stage in stages),
)
def test_converted_trees_match_runtime(stages, classes, tmp_path):
    rows, labels = load_real_rows(classes)
    fitted = make_pipeline(*stages).fit(rows, np.array(["low", "mid", "top"])[labels])
    graph = to_onnx(fitted, rows[:1].astype(np.float32))
    assert_same_labels(tlc.from_estimator(graph), make_onnx_predictor(graph), rows, tmp_path)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "stages", [[StandardScaler(), LogisticRegression()], [PCA(4, whiten=True), LogisticRegression()]]
)
def test_converted_linear_classifiers_match_runtime(stages, classes, tmp_path):
    rows, labels = load_real_rows(classes)
    graph = to_onnx(make_pipeline(*stages).fit(rows, labels), rows[:1].astype(np.float32))
    model, expected = tlc.from_estimator(graph, rows), make_onnx_predictor(graph)(rows)
    assert model.predict(rows).tolist() == expected.tolist()
    assert np.mean(tlc.compile(model, output=tmp_path, data=rows).model.predict(rows) != expected) <= 0.005


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SVC(), "SVMClassifier"),
        (make_pipeline(Normalizer(), DecisionTreeClassifier()), "this (Normalizer|Where) before"),
    ],
)
def test_unsupported_operator_is_refused(estimator, message):
    rows, labels = load_real_rows(2)
    with pytest.raises(InputError, match=message):
        tlc.from_estimator(to_onnx(estimator.fit(rows, labels), rows[:1].astype(np.float32)))


def test_runtime_dependent_labels_are_refused():
    with pytest.raises(InputError, match="two scores"):
        tlc.from_estimator(make_classifier_stump(class_ids=[0, 1], classlabels_int64s=[0, 1]))
    with pytest.raises(InputError, match="no score at all"):
        tlc.from_estimator(make_classifier_stump(class_weights=[-1.0, 1.0]))


@pytest.mark.parametrize("tree_count", [6, 10, 20, 50])
@pytest.mark.parametrize("classes", [2, 3])
def test_forest_ties_match_runtime(classes, tree_count):
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(1000, 3)).astype(np.float32)
    forest = RandomForestClassifier(tree_count, random_state=0).fit(rows[:30], np.arange(30) % classes)
    top_two = np.sort(forest.predict_proba(rows))[:, -2:]
    assert np.sum(top_two[:, 0] == top_two[:, 1]) > 10
    graph = to_onnx(forest, rows[:1])
    assert (tlc.from_estimator(graph).predict(rows) == make_onnx_predictor(graph)(rows)).all()


@pytest.mark.parametrize(
    "stages",
    [
        [DecisionTreeClassifier(max_depth=1)],
        [StandardScaler(), DecisionTreeClassifier(max_depth=1)],
        [PCA(2), LogisticRegression()],
        [LogisticRegression()],
    ],
    ids=str,
)
def test_open_input_width_is_inferred(stages):
    rows, labels = load_real_rows(2)
    graph = to_onnx(make_pipeline(*stages).fit(rows, labels), rows[:1].astype(np.float32))
    graph.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "width"
    frame = pd.DataFrame(rows, columns=list("abcdef"))
    for data, inputs in ((rows, rows), (frame, frame), (frame.assign(label=labels)[["label", *"abcdef"]], frame)):
        assert (tlc.from_estimator(graph, data).predict(inputs) == make_onnx_predictor(graph)(rows)).all()


def test_open_width_refuses_ambiguous_label():
    graph = make_classifier_stump()
    graph.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "width"
    assert tlc.from_estimator(graph).predict(ROWS).tolist() == make_onnx_predictor(graph)(ROWS).tolist()
    with pytest.raises(InputError, match="'flag' may be the label"):
        tlc.from_estimator(graph, {"flag": np.arange(8) % 2, "depth": ROWS[:, 0]})


def test_unclassified_attributes_domains_and_opsets_are_refused():
    with pytest.raises(InputError, match="attribute 'nodes_categories'"):
        tlc.from_estimator(make_classifier_stump(nodes_categories=[1]))
    graph = make_classifier_stump()
    graph.graph.node[0].domain = "com.example"
    with pytest.raises(InputError, match=r"the domain 'com\.example'"):
        tlc.from_estimator(graph)
    graph = make_classifier_stump()
    graph.opset_import[0].version = 99
    with pytest.raises(InputError, match="opset 99"):
        tlc.from_estimator(graph)


def test_operators_after_the_classifier_are_applied_or_refused():
    stump = make_classifier_stump(classlabels_int64s=[3, 7, 265]).graph.node[0]
    stump.output[0] = "index"
    cast = helper.make_node("Cast", ["index"], ["label"], to=TensorProto.UINT8)
    graph = make_onnx_model([stump, cast], 3, output=TensorProto.UINT8)
    assert tlc.from_estimator(graph).predict(ROWS).tolist() == make_onnx_predictor(graph)(ROWS).tolist()
    softmax = helper.make_node("Softmax", ["scores"], ["label"], axis=0)
    with pytest.raises(InputError, match="this Softmax"):
        tlc.from_estimator(make_onnx_model([make_ensemble_node("BRANCH_LT", 0, np.float32), softmax], 5))
