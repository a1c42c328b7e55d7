"""Users' text is never a spreadsheet formula or a terminal escape sequence."""

import csv
import io
import json
from pathlib import Path

import pytest

import tlc
from tests.helpers.models import make_document, make_integer_feature, save_document, save_rows
from tlc.data.row_encoding import RowReader
from tlc.support.escaping import escape_csv_fields

ESCAPE_SEQUENCE = "\x1b]0;title\x07\x9b2J\r"


def save_model(classes, feature_name="x"):
    """The class is `classes[x]`, for x of 0 or 1."""
    nodes = [{"weights": {feature_name: 1}, "bias": 0, "true": 2, "false": 1}, *({"class": name} for name in classes)]
    return save_document(make_document([make_integer_feature(feature_name, 0, 1)], nodes) | {"classes": classes})


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\n=1", "-inf", "\uff1d1"])
def test_formula_gets_apostrophe(text):
    assert escape_csv_fields([text]) == [f"'{text}"]


def test_numbers_and_plain_text_are_unchanged():
    texts = ["-1", "+1", "-0.5", "-1e-07", "+", "-", "<=50K", "a=b", "'s", "", "é"]
    assert escape_csv_fields(texts) == texts


@pytest.mark.parametrize("classes", [["=1+1", "-1"], ["=1", "'=1"], ["\x1b[2J", "\\x1b[2J"], ["a;=1", "@b,c"]])
def test_predicted_labels_are_escaped_and_round_trip(cli, classes):
    model_path, data_path = save_model(classes), save_rows([{"x": 0}, {"x": 1}])
    output = cli("predict", model_path, data_path).out
    for delimiter in ",;":
        fields = [field for row in csv.reader(io.StringIO(output), delimiter=delimiter) for field in row]
        assert len(fields) == 3 and not any(field.startswith(("=", "@", "\x1b")) for field in fields)
    assert json.loads(cli("predict", model_path, data_path, "--json").out)["classes"] == classes
    assert tlc.load(model_path).predict([[0], [1]]).tolist() == classes
    Path("labelled.csv").write_text("".join(map("{},{}\n".format, "x01", output.splitlines(), strict=True)))
    [(_, labels)] = RowReader(tlc.load(model_path), "labelled.csv")
    assert labels.tolist() == [0, 1]


def test_no_command_prints_control_characters(cli):
    feature_name, directory = f"x{ESCAPE_SEQUENCE}x", f"build{ESCAPE_SEQUENCE}"
    model_path = save_model([f"a{ESCAPE_SEQUENCE}a", "b"], feature_name)
    data_path = save_rows([{feature_name: 0}, {feature_name: 7}])
    outputs = [
        cli("show", model_path),
        cli("show", model_path, "--json"),
        cli("predict", model_path, data_path),
        cli("compile", model_path, "-o", directory),
        cli("show", f"absent{ESCAPE_SEQUENCE}", status=2),
        cli("show", "model.json", ESCAPE_SEQUENCE, status=2),
    ]
    for output in outputs:
        assert "title" in (text := output.out + output.err)
        assert not set(text) & set("\x1b\x07\x9b\r")
