"""What XGBoost and LightGBM files do not record: the missing value, and the columns of pandas categories."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import tlc
from tests.helpers.boosters import LIGHTGBM_ZERO_THRESHOLD, make_lightgbm, make_xgboost
from tlc.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("error:.* rows? had")


def predict_file(cli, path="rows.csv"):
    result = cli("predict", "model.json", path)
    assert "not seen" not in result.err
    classes = list(map(str, tlc.load("model.json").classes))
    return [classes.index(label) for label in result.out.split()[1:]]


def make_sentinel_rows(sentinel):
    """A row with the sentinel has the class of the high values."""
    generator = np.random.default_rng(0)
    rows = generator.integers(1, 20, (400, 2)).astype(float)
    labels = (rows[:, 0] > 10).astype(int)
    rows[(labels == 1) & (generator.random(400) < 0.5), 0] = sentinel
    return rows, labels


@pytest.mark.parametrize(
    ("sentinel", "is_sparse", "class_names"), [(0, True, [0, 1]), (0, False, ["up", "down"]), (-999, False, [1, 2])]
)
def test_labelled_data_detects_required_missing_value(cli, sentinel, is_sparse, class_names):
    rows, labels = make_sentinel_rows(sentinel)
    source_rows = sparse.csr_matrix(rows) if is_sparse else rows
    fitted = make_xgboost(missing=np.nan if is_sparse else sentinel).fit(source_rows, labels)
    fitted.save_model("booster.json")
    pd.DataFrame(rows, columns=["a", "b"]).assign(label=np.array(class_names)[labels]).to_csv("rows.csv", index=False)
    command = ("import", "booster.json", "--data", "rows.csv")
    assert f"--missing {sentinel}," in cli(*command, status=2).err
    assert not Path("model.json").exists()
    assert f"with missing={sentinel}" in cli(*command, "--missing", sentinel).out
    assert list(tlc.load("model.json").classes) == class_names
    assert predict_file(cli) == fitted.predict(source_rows).tolist()
    cli(*command, "--missing", "nan")
    assert predict_file(cli) == fitted.set_params(missing=np.nan).predict(rows).tolist()
    make_xgboost().fit(rows, labels).save_model("booster.json")
    assert "with missing=nan" in cli(*command).out


@pytest.mark.parametrize("estimator", [make_xgboost(), make_lightgbm()], ids=["xgboost", "lightgbm"])
def test_missing_is_refused_for_a_source_that_records_it(estimator):
    with pytest.raises(InputError, match="`missing` is for XGBoost files and Boosters"):
        tlc.from_estimator(estimator.fit(*make_sentinel_rows(0)), missing=0)


def test_sparse_rows_are_refused_for_any_estimator_name(tmp_path):
    rows, labels = make_sentinel_rows(0)
    path = tmp_path / "model.json"
    tlc.from_estimator(type("Trigger", (make_xgboost.func,), {})(n_estimators=2, n_jobs=1).fit(rows, labels)).save(path)
    with pytest.raises(InputError, match="imported for dense rows"):
        tlc.load(path).predict(sparse.csr_matrix(rows))
    document = json.loads(path.read_text())
    for name, expected in [("XGBoost", "refused"), ("XGBoost on sparse rows", "no_stored_zeros"), ("LightGBM", None)]:
        path.write_text(json.dumps(document | {"version": 1, "origin": {"estimator": name}}))
        assert tlc.load(path).origin.sparse_rows == expected


@pytest.mark.parametrize("is_grade_pandas", [True, False])
def test_data_identifies_the_column_of_an_ambiguous_category_list(cli, is_grade_pandas):
    grade, soil = np.random.default_rng(0).integers(4, size=(2, 400))
    frame = pd.DataFrame({"grade": grade, "soil": soil})
    name = "grade" if is_grade_pandas else "soil"
    frame[name] = pd.Categorical.from_codes(frame[name], [1, 2, 3, 4], ordered=is_grade_pandas)
    fitted = make_lightgbm(min_data_per_group=5).fit(frame, (grade > 1) ^ (soil == 2), categorical_feature=["soil"])
    fitted.booster_.save_model("booster.txt")
    frame.to_csv("rows.csv", index=False)
    assert "--data" in cli("import", "booster.txt", status=2).err
    cli("import", "booster.txt", "--data", "rows.csv")
    assert predict_file(cli) == fitted.predict(frame).tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_categories_match_in_parquet_and_csv(cli, dtype):
    codes = np.arange(200) % 5
    frame = pd.DataFrame(
        {"gain": pd.Categorical.from_codes(codes, pd.Index([0.1, 1e-7, 1e10, 2.5e15, 3e22], dtype=dtype))}
    )
    make_lightgbm(min_data_per_group=5).fit(frame, codes).booster_.save_model("booster.txt")
    frame.to_parquet("rows.parquet")
    frame.to_csv("rows.csv", index=False)
    cli("import", "booster.txt")
    assert predict_file(cli, "rows.parquet") == predict_file(cli) == codes.tolist()


@pytest.mark.parametrize(("largest_code", "category_count"), [(9, 10), (70_001, 4)])
def test_lightgbm_category_codes_match_source(largest_code, category_count):
    rows = np.tile([0.0, 2, 5, largest_code], 50)[:, None]
    for positive_code in (2, largest_code):
        labels = rows[:, 0] == positive_code
        model = tlc.from_estimator(make_lightgbm(min_data_per_group=5).fit(rows, labels, categorical_feature=[0]))
        assert len(model.features[0].categories) == category_count
        assert model.predict(rows).tolist() == labels.tolist()
    with pytest.raises(InputError, match=r"'2\.5' is not an integer"):
        model.predict([[2.5]])


def test_lightgbm_keeps_tiny_values_in_sparse_rows():
    rows = np.repeat([[-1.5], [0], [1]], 20, axis=0)
    fitted = make_lightgbm().fit(sparse.csr_matrix(rows), rows[:, 0] < 0)
    model = tlc.from_estimator(fitted, sparse.csr_matrix(rows))
    tiny_rows = sparse.csr_matrix([[-LIGHTGBM_ZERO_THRESHOLD], [-LIGHTGBM_ZERO_THRESHOLD / 2]])
    assert model.predict(tiny_rows).tolist() == fitted.predict(tiny_rows).tolist() == [True, False]


def test_xgboost_binary_softprob_matches_source():
    rows, labels = make_sentinel_rows(0)
    fitted = make_xgboost(objective="multi:softprob", num_class=2).fit(rows, labels)
    assert tlc.from_estimator(fitted, rows).predict(rows).tolist() == fitted.predict_proba(rows).argmax(axis=1).tolist()
