"""`tlc import` and `tlc shrink` on files."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from skl2onnx import to_onnx
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tlc
from tests.helpers.imported_models import load_real_rows, make_category_rows
from tests.helpers.json_keys import assert_has_keys
from tlc.api.distillation import compute_soft_targets

NAMES = ["alcohol", "acid", "ash", "alkalinity", "magnesium", "phenols"]
CLASS_NAMES = np.array(["barolo", "grignolino", "barbera"])


class MarkerPayload:
    def __reduce__(self):
        return Path.touch, (Path("executed"),)


def predict_file(cli, source):
    return cli("predict", source, "rows.csv").out.split()[1:]


@pytest.fixture
def wine(cli):
    rows, labels = load_real_rows(3)
    pd.DataFrame(rows, columns=NAMES).assign(kind=CLASS_NAMES[labels]).to_csv("rows.csv", index=False)
    return rows, labels


@pytest.fixture
def booster(wine):
    fitted = xgboost.XGBClassifier(n_estimators=3, max_depth=2, n_jobs=1).fit(*wine)
    fitted.save_model("booster.json")
    return fitted


@pytest.mark.slow
def test_saved_booster_compiles_simulates_and_proves(cli, wine, booster):
    result = json.loads(cli("import", "booster.json", "--data", "rows.csv", "--classes", *CLASS_NAMES, "--json").out)
    model = tlc.load("model.json")
    assert [feature.name for feature in model.features] == NAMES
    assert (model.label, result["inputs"]) == ("kind", {"float32": 5, "integer": 1})
    assert 0 < result["near_tie"] == model.origin.near_tie < 1e-4
    assert "exact on every input" in cli("compile", "model.json").out
    assert (
        predict_file(cli, "model.json") == predict_file(cli, "build") == CLASS_NAMES[booster.predict(wine[0])].tolist()
    )
    cli("sim", "build", "rows.csv")
    cli("sim", "build")
    cli("prove", "build")


@pytest.mark.slow
def test_booster_files_import_without_their_libraries(cli, wine, booster):
    booster.save_model("booster.ubj")
    lightgbm.LGBMClassifier(n_estimators=2, verbose=-1).fit(*wine).booster_.save_model("booster.txt")
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["xgboost", "lightgbm", "onnx", "skops", "sklearn", "numba"]))
        from tlc.cli.main import main
        assert [main(["import", f"booster.{kind}"]) for kind in ("json", "ubj", "txt", "onnx")] == [0, 0, 0, 2]
    """
    Path("booster.onnx").write_bytes(b"\x08\x0a")
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "pip install onnx" in process.stderr


def test_declared_ranges_set_feature_types(cli, wine, booster):
    cli("import", "booster.json", "--range", "0:255", "--range", "x1=-1.5:9", "--range", "x2=-8:7")
    features = tlc.load("model.json").features
    assert (features[1].encoding, features[2].low, features[2].high) == ("float32", -8, 7)
    assert all(feature.integer and feature.missing for feature in features[2:])
    assert "'depth'" in cli("import", "booster.json", "--range", "depth=0:1", status=2).err
    assert "the lower first" in cli("import", "booster.json", "--range", "9:1", status=2).err


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(3, random_state=0),
        GradientBoostingClassifier(n_estimators=2),
        HistGradientBoostingClassifier(max_iter=2),
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(StandardScaler(), xgboost.XGBClassifier(n_estimators=2, n_jobs=1)),
        lightgbm.LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_skops_file_imports_without_trust_flag(estimator, cli, wine):
    frame = pd.DataFrame(wine[0], columns=NAMES)
    skops.io.dump(estimator.fit(frame, wine[1]), "fitted.skops")
    cli("import", "fitted.skops", "--data", "rows.csv")
    assert predict_file(cli, "model.json") == CLASS_NAMES[estimator.predict(frame)].tolist()


def test_skops_file_imports_categories_and_refuses_untrusted_type(cli):
    frame, labels = make_category_rows()
    fitted = HistGradientBoostingClassifier(max_iter=2).fit(frame, labels)
    skops.io.dump(fitted, "fitted.skops")
    frame.to_csv("rows.csv", index=False)
    cli("import", "fitted.skops")
    assert predict_file(cli, "model.json") == fitted.predict(frame).astype(str).tolist()
    fitted.extra = subprocess.getoutput
    skops.io.dump(fitted, "fitted.skops")
    assert "subprocess.getoutput" in cli("import", "fitted.skops", status=2).err


def test_pickle_requires_trust_flag(cli, wine):
    Path("payload.json").write_bytes(pickle.dumps(MarkerPayload()))
    assert "--trust-pickle" in cli("import", "payload.json", status=2).err
    assert not Path("executed").exists()
    fitted = RandomForestClassifier(3, random_state=0).fit(*wine)
    Path("plain.pkl").write_bytes(pickle.dumps(fitted))
    joblib.dump(fitted, "packed.joblib", compress=3)
    for name in ("plain.pkl", "packed.joblib"):
        cli("import", name, "--trust-pickle", "--data", "rows.csv")
        assert predict_file(cli, "model.json") == CLASS_NAMES[fitted.predict(wine[0])].tolist()


def test_onnx_file_matches_source(cli, wine):
    fitted = RandomForestClassifier(3, random_state=0).fit(wine[0], CLASS_NAMES[wine[1]])
    Path("forest.onnx").write_bytes(to_onnx(fitted, wine[0].astype(np.float32)).SerializeToString())
    cli("import", "forest.onnx", "--data", "rows.csv", "--label", "kind")
    assert predict_file(cli, "model.json") == fitted.predict(wine[0]).tolist()


def test_invalid_files_and_options_are_refused(cli, wine, booster):
    booster.get_booster().dump_model("dump.txt")
    xgboost.XGBRegressor(n_estimators=1, objective="count:poisson").fit(*wine).save_model("regressor.ubj")
    lightgbm.LGBMRegressor(n_estimators=1, verbose=-1, objective="poisson").fit(*wine).booster_.save_model(
        "regressor.txt"
    )
    cli("import", "booster.json")
    messages = {
        "dump.txt": "use save_model",
        "regressor.ubj": "'count:poisson'",
        "regressor.txt": "'poisson'",
        "model.json": "a tlc model already",
        "rows.csv": "unknown model format",
        "absent.json": "cannot read",
    }
    for name, message in messages.items():
        assert message in cli("import", name, "-o", "new.json", status=2).err
    assert "3 classes" in cli("import", "booster.json", "--classes", "a", "b", status=2).err
    assert "listed twice" in cli("import", "booster.json", "--classes", "a", "b", "a", status=2).err
    assert "another name" in cli("import", "booster.json", "-o", "booster.json", status=2).err


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "estimator", [RandomForestClassifier(3, max_depth=2), HistGradientBoostingClassifier(max_iter=3)]
)
def test_teacher_probabilities_match_source(estimator, classes):
    rows, labels = load_real_rows(classes)
    teacher = tlc.from_estimator(estimator.fit(rows, labels))
    assert compute_soft_targets(teacher, rows) == pytest.approx(estimator.predict_proba(rows), abs=1e-6)


@pytest.mark.slow
def test_shrink_meets_budget_and_reports_accuracy(cli, wine, booster):
    cli("import", "booster.json", "--data", "rows.csv")
    result = json.loads(cli("shrink", "model.json", "rows.csv", "--max-luts", 12, "--json").out)
    assert_has_keys(result, "model luts measured_on rows accuracy_before accuracy_after agreement")
    before, after = (np.array(predict_file(cli, name)) for name in ("model.json", "shrunk.json"))
    assert result["luts"] <= 12
    assert result["accuracy_before"] == np.mean(before == CLASS_NAMES[wine[1]])
    assert result["accuracy_after"] == np.mean(after == CLASS_NAMES[wine[1]]) > 0.85
    assert result["agreement"] == np.mean(before == after)
    assert "exact on every input" in cli("compile", "shrunk.json").out
