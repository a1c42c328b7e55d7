"""The public functions, and the methods of `Model` and `Build`."""

import json
import pickle
from dataclasses import asdict
from inspect import signature
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import tlc
from tests.helpers.concepts import make_mixed_frame
from tests.helpers.models import make_integer_feature, make_stump, save_document, save_rows
from tlc.cli.parser import MODULES, list_fields

ROWS = np.arange(8).repeat(10)[:, None]
LABELS = np.where(ROWS[:, 0] > 3, "yes", "no")
FRAME = {"x": ROWS[:, 0], "class": LABELS}


@pytest.fixture
def build(cli):
    return tlc.compile(save_document(make_stump([make_integer_feature("x", 0, 7)], {"x": 1}, -3)))


@pytest.mark.parametrize(
    ("command", "function"),
    [
        *((name, getattr(tlc, name)) for name in ("train", "refine", "shrink", "explore", "compile")),
        ("import", tlc.import_model),
        ("sim", tlc.Build.simulate),
        ("prove", tlc.Build.prove),
        ("synth", tlc.Build.synthesise),
        ("report", tlc.Build.write_report),
    ],
)
def test_each_option_is_a_documented_keyword(command, function):
    cli_only = {"json", "path", "no_header", *signature(tlc.DataFile).parameters}
    expected = {field.name for field in list_fields(MODULES[command])} - cli_only
    assert expected and expected <= set(signature(function).parameters)
    assert expected <= set(function.__doc__.splitlines())


@pytest.mark.slow
def test_train_gives_same_model_for_each_kind_of_data(cli, capsys):
    frame = make_mixed_frame(200, 0).round(3)
    frame.assign(extra=frame["width"]).to_csv("data.csv", index=False)
    expected = json.loads(cli("train", "data.csv", "--label", "kind", "--ignore", "extra", "--json").out)
    models = [
        tlc.train(tlc.DataFile("data.csv", delimiter=","), label="kind", ignore=["extra"]),
        tlc.train(frame.assign(extra=frame["width"]), label="kind", ignore=["extra"]),
        tlc.train(frame),
        tlc.train(frame.drop(columns="kind"), frame["kind"]),
    ]
    for index, model in enumerate(models):
        assert asdict(model.result) == expected | {"model": None}
        model.save(path := Path(f"{index}.json"))
        assert path.read_text() == Path("model.json").read_text()
    assert capsys.readouterr() == ("", "")


@pytest.mark.slow
def test_train_keeps_label_type_and_writes_output(cli):
    model = tlc.train(ROWS, ROWS[:, 0] // 4, output="out.json")
    assert model.predict([[0], [7]]).tolist() == [0, 1]
    assert tlc.load("out.json") == model == pickle.loads(pickle.dumps(model))


@pytest.mark.slow
def test_notes_are_warnings_at_callers_line(cli):
    path = save_rows([{"x": x, "name": f"row {index}", "class": x > 3} for index, x in enumerate(ROWS[:, 0])])
    with pytest.warns(UserWarning, match="'name' is left out") as caught:
        tlc.train(path)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("data", "keywords", "expected"),
    [
        (ROWS, {}, "pass `labels`"),
        (ROWS, {"labels": LABELS[1:]}, r"shape \(80,\)"),
        (ROWS, {"labels": [None, *LABELS[1:]]}, "label of row 1 is missing"),
        (ROWS, {"labels": [1, *LABELS[1:]]}, "all strings or all numbers"),
        (ROWS, {"labels": np.linspace(0, 1, 80)}, "not classes"),
        (ROWS, {"labels": LABELS, "ignore": [0]}, "`ignore`"),
        (FRAME, {"labels": LABELS, "label": "class"}, "`labels` is for"),
        (FRAME, {"label": "absent"}, "no column named 'absent'"),
        (FRAME, {"label": "class", "ignore": ["class"]}, "no column is left"),
        (FRAME, {"categorical": "x"}, "`categorical` must list"),
        ("absent.csv", {"labels": LABELS}, "`labels` is for"),
        ("absent.csv", {"max_luts": 2.5}, "`max_luts` must be an integer of at least 1, got 2.5"),
        ("absent.csv", {"prune": "no"}, "`prune` must be True or False"),
        ("absent.csv", {"max_luts": 9, "prune": False}, "`prune=False` applies to trees"),
        ("absent.csv", {"class_weight": "even"}, "`class_weight`"),
    ],
)
def test_train_names_invalid_argument(data, keywords, expected):
    with pytest.raises(tlc.TlcError, match=expected):
        tlc.train(data, **keywords)


def test_unknown_keyword_is_type_error():
    with pytest.raises(TypeError, match="max_lut"):
        tlc.train("absent.csv", max_lut=9)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [RandomForestClassifier(3, max_depth=2, random_state=0), GradientBoostingClassifier(n_estimators=3)],
)
def test_imported_probabilities_match_source(estimator, class_count):
    rows, labels = load_iris(return_X_y=True)
    model = tlc.from_estimator(estimator.fit(rows, (labels + 1) % class_count))
    assert model.predict_proba(rows) == pytest.approx(estimator.predict_proba(rows), abs=1e-5)
    values = model.decision_function(rows)
    assert ((values > 0 if class_count == 2 else values.argmax(axis=1)) == model.predict(rows)).all()
    if class_count == 2 and hasattr(estimator, "decision_function"):
        assert values == pytest.approx(estimator.decision_function(rows), abs=1e-5)


def test_imported_tree_probabilities_match_source():
    rows, labels = load_iris(return_X_y=True)
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(rows, labels)
    assert tlc.from_estimator(tree).predict_proba(rows) == pytest.approx(tree.predict_proba(rows), abs=1e-3)


@pytest.mark.slow
def test_trained_probabilities_match_estimator():
    rows, labels = load_iris(return_X_y=True)
    estimator = tlc.TLUTreeClassifier(max_depth=1).fit(rows, labels)
    assert estimator.model_.predict_proba(rows) == pytest.approx(estimator.predict_proba(rows))
    with pytest.raises(tlc.TlcError, match="`classes` does not apply"):
        tlc.from_estimator(estimator, classes=["a", "b", "c"])


def test_import_model_result_matches_json(cli):
    XGBClassifier(n_estimators=1, n_jobs=1).fit(ROWS, LABELS == "yes").save_model("booster.json")
    expected = json.loads(cli("import", "booster.json", "--range", "-8:7", "--classes", "no", "yes", "--json").out)
    model = tlc.import_model("booster.json", ranges=(-8, 7), classes=["no", "yes"])
    assert asdict(model.result) == expected | {"model": None}
    assert model == tlc.load("model.json")


@pytest.mark.slow
def test_shrink_takes_unlabelled_rows_and_labelled_test_rows(build):
    student = tlc.shrink("model.json", ROWS, max_luts=2, test=[[0], [7]], test_labels=["no", "no"])
    result = student.result
    assert (result.measured_on, result.agreement, result.accuracy_after) == ("test", 1, 0.5)
    assert result.luts <= 2 and (student.predict(ROWS) == LABELS).all()


def test_build_predicts_after_loading(build):
    assert build.result.input_bits == {"x": 3}
    assert tlc.load_build("build").predict([[3], [4]]).tolist() == ["no", "yes"]


@pytest.mark.slow
def test_simulate_scores_each_kind_of_data(build):
    path = save_rows([{"x": x, "class": label} for x, label in zip(ROWS[:, 0], LABELS, strict=True)])
    for arguments, accuracy in [([path], 1), ([FRAME], 1), ([ROWS, ["no"] * 80], 0.5), ([ROWS], None)]:
        result = build.simulate(*arguments, simulator="icarus")
        assert (result.passed, result.data_rows, result.accuracy) == (True, 80, accuracy)


@pytest.mark.slow
def test_failed_checks_are_results(build):
    assert build.prove().proved
    assert build.write_report(FRAME, no_area=True, output="good.html").accuracy == 1
    verilog = build.path / "model.v"
    verilog.write_text(verilog.read_text().replace("assign class_o = ", "assign class_o = 1'b1 ^ "))
    assert not build.prove().proved and not build.simulate().passed
    assert not build.write_report(no_area=True, output="bad.html").passed
    assert [path.name for path in Path().glob("*.html")] == ["good.html"]
