"""`tlc predict`, and the rows that a model is given."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

import tlc
from tests.helpers.models import make_stump
from tlc.api.model import wrap_model
from tlc.data import delimited
from tlc.data.row_encoding import RowReader, encode_rows
from tlc.model import reader, writer
from tlc.model.features import CategoryFeature, NumberFeature
from tlc.model.margins import estimate_margins
from tlc.support.errors import InputError


def parse_model(text):
    return wrap_model(reader.parse_model(text), None)


def make_model_text(classes=("small", "large"), **colour):
    """Large where `n + 10 * red > 12`."""
    features = [
        {"name": "n", "min": 0, "max": 15, "integer": True},
        {"name": "colour", "categories": ["red", "blue", "NA"], **colour},
    ]
    test = {"weights": {"n": 1, "colour": {"red": 10}}, "bias": -12, "true": 1, "false": 2}
    nodes = [test, {"class": classes[1]}, {"class": classes[0]}]
    return json.dumps(
        {"format": "tlc-model", "version": 1, "features": features, "classes": classes, "trees": [{"nodes": nodes}]}
    )


@pytest.fixture
def predict(cli):
    def run(csv_text, *options, status=0, **model):
        Path("model.json").write_text(make_model_text(**model))
        Path("rows.csv").write_text(csv_text)
        return cli("predict", "model.json", "rows.csv", *options, status=status)

    return run


def test_columns_are_matched_by_name(predict):
    output = predict("remark,Colour,N\nx,red,2\ny,red,3\nz,blue,12\n,NA,13\n")
    assert (output.out, output.err) == ("class\nsmall\nlarge\nsmall\nlarge\n", "")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_model_file_accepts_bom_and_utf16(encoding):
    text = make_model_text().replace("small", "petit é").replace(", ", ",\r\n")
    assert parse_model(text.encode(encoding)).predict([[0, "red"]]).tolist() == ["petit é"]


def test_model_file_error_shows_invisible_characters():
    with pytest.raises(InputError, match="save it as UTF-8"):
        parse_model(make_model_text().replace("small", "é").encode("cp1252"))
    with pytest.raises(InputError, match=r"listed as 'dark\\xa0red'"):
        parse_model(make_model_text().replace('["red"', '["dark\u00a0red"').replace('"red"', '"dark red"'))


@pytest.mark.parametrize("value", [1e-305, 1e300])
def test_extreme_margins_round_trip(value):
    model = parse_model(json.dumps(make_stump([{"name": "x", "min": -1e300, "max": 1e300}], {"x": 1}, 2 * value // 1)))
    summarised = estimate_margins(model, np.full((29, 1), value))
    assert parse_model(writer.serialise_model(summarised)).units[0].margins.boundary_density > 0


def test_empty_data_prints_header(predict):
    assert predict("n,colour\n").out == "class\n"
    assert "no column named 'colour'" in predict("n\n", status=2).err


@pytest.mark.parametrize("classes", [("01", "1"), ("NA", 'a,"b"\nc'), ("", "é"), (False, True), (3, 7.5)])
def test_labels_round_trip(predict, classes):
    csv_text = "n,colour\n0,red\n9,red\n"
    texts = [[label if isinstance(label, str) else json.dumps(label)] for label in classes]
    assert list(csv.reader(io.StringIO(predict(csv_text, classes=classes).out))) == [["class"], *texts]
    assert json.loads(predict(csv_text, "--json", classes=classes).out)["classes"] == list(classes)


def test_adjusted_values_are_counted(predict):
    output = predict("n,colour\n300,blue\n-5,red\ninf,green\n3,\n3,red\n", "--json", unknown=True)
    assert json.loads(output.out) == {
        "classes": ["large", "small", "large", "small", "large"],
        "rows": 5,
        "clamped": {"rows": 3, "columns": {"n": 3}},
        "unseen": {"rows": 1, "columns": {"colour": 1}},
        "empty": {"rows": 1, "columns": {"colour": 1}},
    }
    clamped, unseen, empty = output.err.splitlines()
    assert "3 of 5 rows" in clamped and "clamped" in clamped and "not seen" in unseen and "missing value" in empty


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2.5,red", "column 'n': '2.5' is a fraction"),
        (",red", "column 'n': the value is missing"),
        ("two,red", "column 'n': 'two' is not a number"),
        ("2,green", "column 'colour': 'green' is not one of"),
        ("2,", "column 'colour': the value is missing"),
    ],
)
def test_unencodable_value_fails_before_output(predict, row, message):
    output = predict(f"n,colour\n1,red\n{row}\n", status=2)
    assert output.out == "" and f"rows.csv: row 2 (line 3), {message}" in output.err


def test_predict_streams_batches(predict, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
    csv_text = "n,colour\n" + "99,blue\n0,red\n" * 100
    output = predict(csv_text)
    assert output.out == "class\n" + "large\nsmall\n" * 100 and "100 of 200 rows" in output.err
    assert predict(csv_text + "oops,red\n", status=2).out.startswith("class\nlarge\n")


def test_predict_from_stdin_imports_no_heavy_library(tmp_path):
    (tmp_path / "model.json").write_text(make_model_text())
    argv = [sys.executable, "-X", "importtime", "-m", "tlc", "predict", tmp_path / "model.json", "-"]
    process = subprocess.run(argv, input="n,colour\n9, red\n", capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in process.stderr.splitlines()}
    assert process.stdout == "class\nlarge\n"
    assert "pyarrow" in imported and not imported & {"pandas", "numba", "sklearn", "scipy"}


def test_row_reader_yields_labels_if_present(tmp_path):
    model, path = parse_model(make_model_text()), tmp_path / "rows.csv"
    path.write_text("n,colour,class,truth\n1,NA,large,small\n2,blue,huge,small\n")
    [(rows, labels)] = RowReader(model, path)
    assert (rows.tolist(), labels.tolist()) == ([[1, 2], [2, 1]], [1, -1])
    assert [labels.tolist() for _, labels in RowReader(model, path, "truth")] == [[0, 0]]
    path.write_text("n,colour\n1,red\n")
    assert [labels for _, labels in RowReader(model, path)] == [None]
    with pytest.raises(InputError, match="no column named 'truth'"):
        list(RowReader(model, path, "truth"))


@pytest.mark.parametrize(
    "data",
    [
        [[2, "red"], [3, "red"]],
        np.array([["2", "red"], ["3", "red"]]),
        {"colour": ["red", "red"], "n": [2, 3], "extra": [None, None]},
        pd.DataFrame({"colour": ["red", "red"], "n": [2.0, 3.0]}),
        pd.DataFrame([[2, "red"], [3, "red"]]),
    ],
)
def test_predict_accepts_rows_in_memory(data):
    assert parse_model(make_model_text()).predict(data).tolist() == ["small", "large"]


def test_rows_in_memory_are_validated():
    model = parse_model(make_model_text())
    with pytest.warns(UserWarning, match="1 of 1 row had a value outside"):
        assert model.predict([[99, "blue"]]).tolist() == ["large"]
    for data, message in [([[1]], "takes 2 columns"), ([1, 2], "shape"), ([[0.5, "red"]], "row 1, column 'n'")]:
        with pytest.raises(InputError, match=message):
            model.predict(data)


def test_names_differing_in_case_are_distinct():
    features = [NumberFeature("a", 0, 9), NumberFeature("A", 0, 9)]
    assert encode_rows(features, {"A": [1], "a": [2]}).tolist() == [[2, 1]]
    with pytest.raises(InputError, match="no column named 'a'"):
        encode_rows(features, {"A": [1]})


def test_categories_match_across_spellings():
    features = [
        CategoryFeature("code", ("01", "1")),
        CategoryFeature("on", ("false", "true")),
        NumberFeature("b", 0, 1, True),
    ]
    data = {"code": ["1.0", "01"], "on": ["TRUE", False], "b": ["True", "0"]}
    assert encode_rows(features, data).tolist() == [[1, 1, 1], [0, 0, 0]]


def test_ensemble_traversals_agree(monkeypatch):
    rows, labels = load_digits(return_X_y=True)
    forest = RandomForestClassifier(4, random_state=0).fit(rows[:900], labels[:900])
    model = tlc.from_estimator(forest)
    monkeypatch.setattr("tlc.model.evaluator.CHUNK_BITS", 500 * len(model.units))
    for units_per_tree in (0, 10_000):
        monkeypatch.setattr("tlc.model.evaluator.MAX_SHARED_UNITS_PER_TREE", units_per_tree)
        assert (model.predict(rows) == forest.predict(rows)).all()
