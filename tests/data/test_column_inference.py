"""The feature that is inferred from each column."""

import numpy as np
import pandas as pd
import pytest

from tlc.data import column_inference
from tlc.data.dataset_builder import infer_features_and_rows, read_dataset
from tlc.data.row_encoding import encode_rows
from tlc.model.features import CategoryFeature, NumberFeature
from tlc.support.errors import InputError

ROW_COUNT = 40


@pytest.fixture
def read(tmp_path):
    """Read a file of `columns`, each repeated to ROW_COUNT rows, followed by `other` and `class`."""

    def read_columns(columns, **options):
        columns = columns | {name: ["0", "1"] for name in ("other", "class") if name not in columns}
        rows = [[str(values[row % len(values)]) for values in columns.values()] for row in range(ROW_COUNT)]
        (tmp_path / "table.csv").write_text("".join(",".join(row) + "\n" for row in [columns, *rows]), "utf-8")
        return read_dataset(tmp_path / "table.csv", **{"label": "class"} | options)

    return read_columns


@pytest.mark.parametrize(
    ("values", "feature"),
    [
        ([3, -2, "7.0"], NumberFeature("x", -2, 7, integer=True)),
        ([3, 0.5], NumberFeature("x", 0.5, 3)),
        ([3, "", "-", "None", 5], NumberFeature("x", 3, 5, integer=True, missing=True)),
        (["0.1D+01", "-0.25d-01"], NumberFeature("x", -0.025, 1)),
        ([4], NumberFeature("x", 4, 4, integer=True)),
        ([0, 2**53], NumberFeature("x", 0, 2**53)),
        (["1e-320", 1], NumberFeature("x", 0, 1)),
        (["a10", "a2", "B"], CategoryFeature("x", ("a2", "a10", "B"), unknown=True)),
        (["none", "Na", "NA"], CategoryFeature("x", ("Na", "none"), missing=True, unknown=True)),
        ([2, 4, "more"], CategoryFeature("x", ("2", "4", "more"), unknown=True)),
        (["é", "e\u0301"], CategoryFeature("x", ("é",), unknown=True)),
    ],
)
def test_feature_type_is_inferred(read, values, feature):
    dataset, notes = read({"x": values})
    assert (dataset.features[0], notes) == (feature, [])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2, "3..5", *[1] * ROW_COUNT], "row 3 .*column 'x': '3..5' is not a number"),
        ([1, "O", *[0] * ROW_COUNT], "row 2 .*column 'x': 'O' is not a number"),
        ([1, 2, 3, "#DIV/0!"], "row 4 .*column 'x': '#DIV/0!' is not a number"),
        ([0.5, 1.5, "error"], "row 3 .*column 'x': 'error' is not a number"),
        ([f"{n}.5 cm" for n in range(ROW_COUNT)], "row 1 .*column 'x': '0.5 cm' is a number with a unit"),
        ([0.5, 1.5, 2.5, *["n.d."] * ROW_COUNT], "row 4 .*column 'x': 'n.d.' is not a number"),
        (["1e-305", "3e-305"], "row 1 .*column 'x': '1e-305' is too small"),
        ([1, "1e308"], "row 2 .*column 'x': '1e308' is too large"),
    ],
)
def test_malformed_number_is_refused_unless_overridden(read, values, message):
    with pytest.raises(InputError, match=message):
        read({"x": values})
    assert isinstance(read({"x": values}, categorical=["X"])[0].features[0], CategoryFeature)
    assert [feature.name for feature in read({"x": values}, ignore=["x"])[0].features] == ["other"]


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("", range(ROW_COUNT), "saved row index"),
        ("Unnamed: 0", range(ROW_COUNT * 3, 0, -3), "saved row index"),
        ("index", range(1, ROW_COUNT + 1), "saved row index"),
        ("PassengerId", range(900, 0, -7), "identifier"),
        ("name", [f"part {n}" for n in range(ROW_COUNT)], "identifier"),
        ("x", ["", "NA"], "no values"),
    ],
)
def test_uninformative_column_is_dropped_with_note(read, name, values, reason):
    dataset, [note] = read({name: values})
    assert [feature.name for feature in dataset.features] == ["other"]
    assert dataset.rows.tolist() == [[0], [1]] * (ROW_COUNT // 2)
    assert "left out" in note and reason in note


@pytest.mark.parametrize(
    ("name", "values", "expected_note"),
    [
        ("n", range(ROW_COUNT), None),
        ("x", [1, "inf", 3, "-inf"], "20 infinite values, clamped to 1..3"),
        ("x", ["red", "Red"], "both 'Red' and 'red'"),
        ("x", ["4 GB", "8 GB", "16 GB"], "read as categories"),
        ("x", ["0x00", "0x0a", "0x1f", "0xff"], None),
        ("x", ["0a", "1f", "c3", "7e"], "read as categories"),
        ("x", [f"0{hour}:30" for hour in range(1, 8)], "read as categories"),
        ("x", [*range(6), *["not measured"] * 9], "read as categories"),
        ("sensor_id", [1, 2, 3], None),
        ("acid", range(ROW_COUNT, 0, -1), None),
    ],
)
def test_borderline_column_is_kept(read, name, values, expected_note):
    dataset, notes = read({name: values})
    assert dataset.features[0].name == name and np.isfinite(dataset.rows).all()
    assert [expected_note in note for note in notes] == ([True] if expected_note else [])


def test_numbers_among_one_repeated_word_are_refused(tmp_path):
    (tmp_path / "table.csv").write_text("x,y\n" + "".join(f"{'n.d.' if i % 6 else i},{i % 2}\n" for i in range(300)))
    with pytest.raises(InputError, match=r"row 2 .*'n\.d\.' is not a number"):
        read_dataset(tmp_path / "table.csv")


def test_rare_categories_past_limit_become_unknown(read, monkeypatch):
    monkeypatch.setattr(column_inference, "MAX_KEPT_CATEGORIES", 2)
    dataset, [note] = read({"x": list("abbccd")})
    assert dataset.features[0].categories == ("b", "c") and "4 categories" in note
    assert dataset.rows[:6, 0].tolist() == [2, 0, 0, 1, 1, 2]


def test_labels_stay_as_written(read):
    written = ["10", "01", "1", "NA", "true", "-3", "9"]
    dataset, _ = read({"class": written})
    assert dataset.classes == ("-3", "01", "1", "9", "10", "NA", "true")
    assert [dataset.classes[label] for label in dataset.labels[:7]] == written


def test_label_is_last_column_that_is_not_ignored(read):
    columns = {"other": [1, 2], "class": "ab", "remark": "xyz"}
    assert read(columns, label=None, ignore=["remark"])[0].label == "class"
    dataset, [note] = read(columns, label=None)
    assert dataset.label == "remark" and "`label`" in note


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"class": ["a", "b", ""]}, {}, "row 3 .*column 'class': the label is empty"),
        ({}, {"label": "kind"}, "no column named 'kind'; the columns are 'other', 'class'"),
        ({"other": "12", "class": "ab", "checked": "y"}, {"label": None}, "'checked', is 'y' in every row.*`label`"),
        ({}, {"keep": ["class"]}, "`keep` names 'class', which is the label"),
        ({}, {"ignore": ["other"]}, "no column to learn 'class' from"),
        (
            {"other": "12", "class": "ab", "mass": np.arange(ROW_COUNT) / 8},
            {"label": None},
            "'mass', holds measurements",
        ),
    ],
)
def test_invalid_label_or_option_is_refused(read, columns, options, message):
    with pytest.raises(InputError, match=message):
        read(columns, **options)


def test_data_frame_keeps_its_types():
    frame = pd.DataFrame(
        {
            "real": [1.0, 2.0, 3.0],
            "count": pd.array([4, None, 6], dtype="Int64"),
            "flag": [True, False, True],
            "code": pd.Categorical([7, 3, 7]),
            "word": pd.array(["b", None, "a"], dtype="string"),
        }
    )
    features, rows = infer_features_and_rows(frame)
    assert features == (
        NumberFeature("real", 1, 3),
        NumberFeature("count", 4, 6, integer=True, missing=True),
        NumberFeature("flag", 0, 1, integer=True),
        CategoryFeature("code", ("3", "7"), unknown=True),
        CategoryFeature("word", ("a", "b"), missing=True, unknown=True),
    )
    np.testing.assert_array_equal(rows, [[1, 4, 1, 1, 1], [2, np.nan, 0, 0, np.nan], [3, 6, 1, 1, 0]])
    np.testing.assert_array_equal(encode_rows(features, frame), rows)


def test_list_of_rows_keeps_its_types():
    features, _ = infer_features_and_rows([[1, 2.0, "a", 5], [3, 4.0, "b", 6]], categorical=["x3"])
    assert features == (
        NumberFeature("x0", 1, 3, integer=True),
        NumberFeature("x1", 2, 4),
        CategoryFeature("x2", ("a", "b"), unknown=True),
        CategoryFeature("x3", ("5", "6"), unknown=True),
    )


@pytest.mark.parametrize("name", ["soybean", "magic", "vowel"])
def test_public_data_matches_pandas(shared, name):
    [path] = (shared / "data" / name).glob("train.csv*")
    dataset, notes = read_dataset(path)
    frame = pd.read_csv(path, dtype={"class": str})
    assert [dataset.classes[label] for label in dataset.labels] == frame.pop("class").tolist() and not notes
    np.testing.assert_array_equal(dataset.rows, frame.to_numpy(float))
