"""How sample data affects an import: its container type, tied rows and the label column."""

from functools import partial
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import tlc
from tlc.data.row_encoding import encode_rows
from tlc.quantisation.precision import DEFAULT_MAX_DISAGREEMENT, Precision
from tlc.quantisation.quantiser import quantise_model
from tlc.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.* rows? had", "ignore:X does not have valid feature names")
make_xgboost = partial(xgboost.XGBClassifier, n_estimators=8, max_depth=3, n_jobs=1)
make_lightgbm = partial(lightgbm.LGBMClassifier, n_estimators=8, n_jobs=1, verbose=-1)
DISCRETE_DATASETS = {
    "scores": lambda random: random.integers(1, 5, (4000, 3)),
    "flags": lambda random: (random.random((4000, 24)) < 0.04).astype(int),
    "float32 steps": lambda random: (random.integers(1, 5, (4000, 3)) * 0.3).astype("float32"),
    "a fine grid": lambda random: random.integers(1, 25, (4000, 2)) * 0.3,
}


def make_labelled_rows(draw, seed=1):
    random = np.random.default_rng(seed)
    rows = draw(random)
    scores = np.sin(rows @ random.normal(size=rows.shape[1])) + random.normal(0, 0.3, len(rows))
    return rows, (scores > np.median(scores)).astype(int)


def quantise_with_defaults(model):
    return quantise_model(model, Precision()).model


@pytest.mark.parametrize(("kind", "count"), [*((kind, 1500) for kind in DISCRETE_DATASETS), ("a fine grid", 200)])
def test_rows_on_threshold_after_pca_keep_their_branch(kind, count):
    rows, labels = make_labelled_rows(DISCRETE_DATASETS[kind])
    fitted = make_pipeline(PCA(), make_xgboost()).fit(rows[:count], labels[:count])
    model, expected = tlc.from_estimator(fitted, rows[:count]), fitted.predict(rows)
    assert (model.predict(rows) == expected).all()
    assert np.mean(quantise_with_defaults(model).predict(rows) != expected) <= 0.001


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler(), RobustScaler(), MaxAbsScaler()], ids=str)
@pytest.mark.parametrize(
    "classifier", [make_xgboost(), HistGradientBoostingClassifier(max_iter=8)], ids=["xgboost", "histogram"]
)
def test_float32_rows_are_scaled_in_float32(scaler, classifier):
    rows, labels = make_labelled_rows(lambda random: random.normal(size=(1500, 3)).round(1).astype("float32"))
    fitted = make_pipeline(scaler, classifier).fit(rows, labels)
    model = tlc.from_estimator(fitted, rows)
    assert {feature.encoding for feature in model.features} == {"float32"}
    rows = np.vstack([rows, np.nextafter(rows, np.float32(9)), np.nextafter(rows, np.float32(-9))])
    assert (model.predict(rows) == fitted.predict(rows)).all()


def test_float32_parquet_file_keeps_its_dtype(cli):
    rows, labels = make_labelled_rows(lambda random: random.lognormal(0, 0.8, (1500, 3)).round(2).astype("float32"))
    frame = pd.DataFrame(rows, columns=list("abc"))
    frame.to_parquet("rows.parquet")
    fitted = make_pipeline(StandardScaler(), make_xgboost()).fit(frame, labels)
    joblib.dump(fitted, "fitted.pkl")
    assert "on float32 rows" in cli("import", "fitted.pkl", "--trust-pickle", "--data", "rows.parquet").out
    model = tlc.load("model.json")
    assert (encode_rows(model.features, "rows.parquet") == rows).all()
    assert (model.predict("rows.parquet") == fitted.predict(frame)).all()


@pytest.mark.parametrize("make_container", [np.asarray, pd.DataFrame])
def test_lightgbm_casts_integer_array_but_not_frame(make_container):
    stamps = 1_700_000_000 + np.random.default_rng(0).integers(0, 3000, (3000, 1))
    fitted = make_lightgbm().fit(make_container(stamps), stamps[:, 0] // 200 % 2)
    assert (
        tlc.from_estimator(fitted, make_container(stamps)).predict(stamps) == fitted.predict(make_container(stamps))
    ).all()


def make_sparse_rows():
    rows, labels = make_labelled_rows(lambda random: (random.random((500, 6)) < 0.3) * random.integers(1, 5, (500, 6)))
    return sparse.csr_matrix(rows.astype(float)), labels


@pytest.mark.parametrize("transformers", [[], [MaxAbsScaler()], [StandardScaler(with_mean=False)]], ids=str)
def test_xgboost_reads_absent_entry_as_missing(transformers):
    rows, labels = make_sparse_rows()
    rows *= 0.3  # float inputs, whose thresholds lie next to 0
    fitted = make_pipeline(*transformers, make_xgboost()).fit(rows, labels)
    with pytest.warns(UserWarning, match="0 is a missing value"):
        model = tlc.from_estimator(fitted, rows)
    assert (model.predict(rows) == fitted.predict(rows)).all()
    assert (encode_rows(model.features, rows, model.origin) == rows.toarray()).all()
    dense = tlc.from_estimator(fitted)
    with pytest.raises(InputError, match="imported for dense rows"):
        encode_rows(dense.features, rows, dense.origin)
    rows.data[::2] = 0
    with pytest.raises(InputError, match="eliminate_zeros"):
        encode_rows(model.features, rows, model.origin)
    with pytest.raises(InputError, match=r"on \d+ of 500 rows.*eliminate_zeros"):
        tlc.from_estimator(fitted, rows)


def test_overridden_predict_is_refused():
    class HighThreshold(xgboost.XGBClassifier):
        def predict(self, rows):
            return (self.predict_proba(rows)[:, 1] > 0.7).astype(int)

    rows, labels = make_labelled_rows(DISCRETE_DATASETS["scores"])
    fitted = HighThreshold(n_estimators=4, n_jobs=1).fit(rows, labels)
    count = np.sum(fitted.predict(rows) != fitted.predict_proba(rows).argmax(axis=1))
    with pytest.raises(InputError, match=f"differ from HighThreshold on {count:,} of 4,000 rows"):
        tlc.from_estimator(fitted, rows)


@pytest.mark.filterwarnings("error:the labels were not compared")
@pytest.mark.parametrize("classes", [2, 3])
def test_booster_is_compared_with_its_predict(classes):
    rows = DISCRETE_DATASETS["scores"](np.random.default_rng(0))
    labels = rows.sum(axis=1) % classes
    for fitted in (
        make_xgboost().fit(rows, labels),
        make_xgboost(objective="multi:softmax", num_class=classes).fit(rows, labels),
    ):
        assert tlc.from_estimator(fitted.get_booster(), rows).classes == tuple(range(classes))
    booster = make_lightgbm().fit(rows, labels).booster_
    tlc.from_estimator(booster, rows)
    booster.predict = partial(booster.predict, num_iteration=1)
    with pytest.raises(InputError, match="would differ"):
        tlc.from_estimator(booster, rows)


def test_near_ties_and_clamped_rows_are_accepted():
    rows = np.indices((5, 5, 5, 5)).reshape(4, -1).T + 1  # a balance, whose two sides tie in a linear model
    fitted = RidgeClassifier().fit(rows, np.sign(rows[:, 0] * rows[:, 1] - rows[:, 2] * rows[:, 3]))
    for ranges in (None, (2, 3)):
        assert (tlc.from_estimator(fitted, rows, ranges=ranges).predict(rows) != fitted.predict(rows)).any()


@pytest.mark.parametrize(
    "transformers",
    [[StandardScaler()], [RobustScaler()], [PCA()], [MinMaxScaler()], [MaxAbsScaler()], [MinMaxScaler(), PCA(4)]],
    ids=str,
)
def test_pipeline_without_rows_keeps_labels_under_a_wide_range(transformers):
    rows = np.random.default_rng(0).lognormal(0, 1.5, (5000, 5))
    fitted = make_pipeline(*transformers, LogisticRegression(C=100)).fit(rows, rows @ [1, -1, 0.5, -0.7, 0.3] > 0)
    model = quantise_with_defaults(tlc.from_estimator(fitted, ranges=(0.0, 1e4)))
    assert np.mean(model.predict(rows) != fitted.predict(rows)) <= DEFAULT_MAX_DISAGREEMENT


@pytest.fixture
def columns(cli):
    """Candidate data columns. Also saves a model with three unnamed features."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 16, (200, 3)), columns=list("abc"))
    labels = (frame @ [1, -1, 1] > 7).astype(int)
    make_xgboost().fit(frame.to_numpy(), labels).save_model("booster.json")
    others = {"flag": random.integers(0, 2, 200), "index": range(200), "word": np.where(labels, "up", "down")}
    return frame.assign(label=labels, outcome=labels + 1, **others)


@pytest.mark.parametrize(
    ("header", "features", "label"),
    [
        ("label a b c", "a b c", "label"),
        ("label a b flag", "a b flag", "label"),
        ("outcome a b c", "a b c", "outcome"),
        ("word a b flag", "a b flag", "word"),
        ("index a b c", "a b c", None),
        ("index a outcome b c", "a b c", "outcome"),
        ("a b flag", "a b flag", None),
    ],
)
def test_label_is_detected_at_any_index(cli, columns, header, features, label):
    columns[header.split()].to_csv("rows.csv", index=False)
    printed = cli("import", "booster.json", "--data", "rows.csv").out
    model = tlc.load("model.json")
    assert ([feature.name for feature in model.features], model.label) == (features.split(), label)
    assert ", ".join(map(repr, features.split())) in printed and (repr(label) if label else "no label") in printed


@pytest.mark.parametrize("header", ["outcome a b flag", "label a b", "index a b outcome", "a b c other"])
def test_ambiguous_label_is_refused(cli, columns, header):
    columns.assign(other=columns["a"])[header.split()].to_csv("rows.csv", index=False)
    assert "--label" in cli("import", "booster.json", "--data", "rows.csv", status=2).err


def test_named_model_records_label(cli, columns):
    joblib.dump(DecisionTreeClassifier(max_depth=2).fit(columns[list("abc")], columns["word"]), "tree.pkl")
    columns[["index", "word", "flag", "c", "b", "a"]].to_csv("rows.csv", index=False)
    cli("import", "tree.pkl", "--trust-pickle", "--data", "rows.csv")
    assert tlc.load("model.json").label == "word"
    cli("import", "tree.pkl", "--trust-pickle", "--data", "rows.csv", "--label", "nope", status=2)


@pytest.mark.parametrize("saver", ["to_csv", "to_parquet"])
def test_one_hot_model_reads_boolean_columns(cli, columns, saver):
    frame = pd.get_dummies(columns[["a", "word"]])
    fitted = make_xgboost().fit(frame, columns["label"])
    fitted.save_model("booster.json")
    getattr(frame, saver)("rows", index=False)
    for options in ([], ["--data", "rows"]):
        cli("import", "booster.json", *options)
        assert cli("predict", "model.json", "rows").out.split()[1:] == fitted.predict(frame).astype(str).tolist()


def test_compile_of_foreign_model_suggests_import(cli, columns):
    xgboost.Booster(model_file="booster.json").save_model("booster.ubj")
    make_lightgbm().fit(columns[["a"]], columns["label"]).booster_.save_model("booster.txt")
    Path("booster.onnx").write_bytes(b"\x08\x0a\x12\x08skl2onnx")
    for kind in ("json", "ubj", "txt", "onnx"):
        assert "`tlc import`" in cli("compile", f"booster.{kind}", status=2).err
    Path("cut.json").write_text('{"format": "tlc-model", "vers')
    assert "import" not in cli("compile", "cut.json", status=2).err


def test_dense_import_refuses_sparse_rows(tmp_path):
    rows, labels = make_sparse_rows()
    model = tlc.from_estimator(make_xgboost().fit(rows, labels))
    for call in (model.predict, lambda data: tlc.compile(model, output=tmp_path, data=data)):
        with pytest.raises(InputError, match="sparse"):
            call(rows)
