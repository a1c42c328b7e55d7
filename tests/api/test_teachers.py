"""`tlc.shrink` with a teacher that is not a tlc model."""

import json
import pickle
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

import tlc
from tests.helpers.models import make_integer_feature, make_stump, save_document
from tlc.api import training
from tlc.importers.black_box import wrap_black_box
from tlc.model.definition import OperatingPoint
from tlc.support.errors import InputError
from tlc.training.trainer import TrainedModel

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = np.random.default_rng(0).integers(16, size=(300, 4))
IS_HIGH = ROWS[:, 0] > 7
LABELS = np.where(IS_HIGH, "high", "low")
FRAME = pd.DataFrame(ROWS, columns=list("abcd")).assign(label=LABELS)


def make_logit_graph(batch_size, domain=""):
    """Takes 2x2 images, and gives the logits of "low" and "high"."""
    constants = {"weights": [[-1, 1], [0, 0], [0, 0], [0, 0]], "bias": [7.5, -7.5]}
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["x"], ["flat"], domain=domain),
            helper.make_node("Gemm", ["flat", "weights", "bias"], ["logits"]),
        ],
        "network",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch_size, 1, 2, 2])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [batch_size, 2])],
        [numpy_helper.from_array(np.float32(values), name) for name, values in constants.items()],
    )
    return helper.make_model(graph)


def fit_network():
    return MLPClassifier(4, solver="lbfgs", random_state=0).fit(ROWS, LABELS)


@pytest.mark.parametrize(
    "make_teacher",
    [
        lambda: make_logit_graph(None),
        lambda: make_logit_graph(7),
        lambda: to_onnx(fit_network(), np.float32(ROWS)),
        lambda: to_onnx(fit_network(), np.float32(ROWS), options={"zipmap": False}),
        fit_network,
        lambda: SVC(C=100).fit(FRAME[list("dcba")], LABELS),
        lambda: lambda rows: np.where(rows[:, 0] > 7, "high", "low"),
        lambda: lambda rows: rows[:, 0] > 7,
        lambda: lambda rows: rows[:, 0] / 15,
    ],
)
def test_teacher_outputs_become_probabilities_of_data_labels(make_teacher):
    teacher = wrap_black_box(make_teacher(), FRAME, None, None, None)
    rows = FRAME[[feature.name for feature in teacher.signature.features]].to_numpy(float)
    assert teacher.signature.label == "label"
    assert np.array(teacher.signature.classes)[teacher.predict_rows(rows)].tolist() == LABELS.tolist()
    assert teacher.compute_targets(rows).sum(axis=1) == pytest.approx(1)


def test_estimator_receives_its_categories():
    frame = FRAME.assign(a=np.array(list("pqrs"))[ROWS[:, 0] // 4])
    estimator = make_pipeline(make_column_transformer((OneHotEncoder(), ["a"])), KNeighborsClassifier())
    teacher = wrap_black_box(estimator.fit(frame[["a", "b"]], LABELS), frame, None, None, None)
    row = [teacher.signature.features[0].categories.index("s"), 0]
    assert teacher.compute_targets(np.array([row], dtype=float)).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("teacher", "message"),
    [
        (lambda rows: 1 / 0, "the teacher raised ZeroDivisionError"),
        (lambda rows: rows[:3], r"returned shape \(3, 4\) for 300 rows"),
        (lambda rows: rows[:, 0] - 7.5, 'task="regression"'),
        (lambda rows: rows * np.nan, "NaN"),
        (make_logit_graph(None, "custom"), "cannot evaluate the ONNX graph"),
        (KNeighborsClassifier().fit(ROWS[:, :2], LABELS), "takes 2 columns"),
        (42, "expected one of"),
    ],
)
def test_invalid_teacher_is_refused_before_training(teacher, message):
    with pytest.raises(InputError, match=message):
        tlc.shrink(teacher, FRAME, max_luts=4)


@pytest.mark.slow
def test_onnx_file_and_pickle_shrink_to_declared_words(cli):
    FRAME.to_csv("rows.csv", index=False)
    Path("network.onnx").write_bytes(make_logit_graph(None).SerializeToString())
    Path("network.pkl").write_bytes(pickle.dumps(fit_network()))
    options = ("rows.csv", "--max-luts", 4, "--input-format", "u6", "--json")
    assert "--trust-pickle" in cli("shrink", "network.pkl", *options, status=2).err
    for teacher in (["network.onnx"], ["network.pkl", "--trust-pickle"]):
        result = json.loads(cli("shrink", *teacher, *options).out)
        assert (result["accuracy_after"], result["agreement"]) == (1, 1)
    cli("compile", "shrunk.json")
    assert json.loads(Path("build/manifest.json").read_text())["inputs"][0]["bits"] == 6


@pytest.mark.slow
def test_regressor_shrinks_without_targets():
    teacher = KNeighborsRegressor().fit(ROWS[:, :1], 2.5 * ROWS[:, 0])
    student = tlc.shrink(teacher, ROWS[:, :1], max_luts=20)
    assert student.result.teacher_fit.r2 > 0.9
    assert np.corrcoef(student.predict(ROWS[:, :1]), ROWS[:, 0])[0, 1] > 0.95


def test_student_keeps_positive_class_of_teacher(monkeypatch, tmp_path):
    document = make_stump([make_integer_feature("a", 0, 15)], {"a": 1}, -7)
    model = tlc.load(save_document(document, tmp_path / "model.json"))
    trainer = SimpleNamespace(fit=lambda dataset: TrainedModel(model, luts=1))
    monkeypatch.setattr(training, "_create_model_trainer", lambda *arguments, **keywords: trainer)
    teacher = replace(model, operating_point=OperatingPoint(0, None))
    student = tlc.shrink(teacher, FRAME[["a"]], max_luts=4)
    assert student.decision_function([[0], [15]]).tolist() == teacher.decision_function([[0], [15]]).tolist() == [1, -1]
