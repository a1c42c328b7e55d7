import json
from pathlib import Path
from random import Random

import pytest

import tlc
from tests.helpers.models import make_random_row, save_document, save_rows
from tests.helpers.reference import classify_row, read_json
from tests.helpers.regressors import KINDS, compute_value, make_random_regressor


@pytest.mark.parametrize("output_format", [None, "s8f2", "u6f-1"])
@pytest.mark.parametrize("kind", KINDS)
def test_predict_matches_reference(cli, kind, output_format):
    random = Random(f"{kind} {output_format}")
    document = make_random_regressor(random, kind, output_format)
    path, rows = Path(save_document(document)), [make_random_row(random, document) for _ in range(50)]
    expected = [compute_value(document["output"], classify_row(read_json(path), row)) for row in rows]
    header, *lines = cli("predict", path, save_rows(rows)).out.split()
    assert header == "value"
    assert list(map(float, lines)) == pytest.approx(expected, abs=1e-9)
    assert json.loads(cli("predict", path, "rows.csv", "--json").out)["values"] == list(map(float, lines))
    tlc.load(path).save("copy.json")
    assert tlc.load("copy.json") == tlc.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": ["a"]}, 'either "classes" or'),
        ({"output": {"offset": 0, "step": 0, "sum_unit": 0}}, r"\$.output.step"),
        ({"output": {"offset": 0, "step": 1, "sum_unit": 1}}, r"\$.output.sum_unit"),
        ({"output": {"offset": 0, "step": 1, "sum_unit": 0, "format": "q8"}}, r"\$.output.format"),
        ({"output": {"offset": 0, "step": 1}}, "at least one tree or table"),
        ({"units": [{"weights": {"a": 0.5}}]}, "needs integer weights"),
        ({"units": [{"weights": {"a": 2**58}}]}, r"could reach 2\^60"),
        ({"features": [{"name": "a", "min": 0, "max": 1}], "units": [{"weights": {"a": 1}}]}, "needs a code"),
        ({"trees": [{"nodes": [{"class": "value"}]}]}, 'leaf has "votes"'),
    ],
)
def test_invalid_regressor_is_refused(tmp_path, change, message):
    path = save_document(make_random_regressor(Random(0), "weighted_sum") | change, tmp_path / "model.json")
    with pytest.raises(tlc.TlcError, match=message):
        tlc.load(path)


def test_show_prints_leaf_values_and_weighted_sum(cli):
    features = [{"name": "a", "min": 0, "max": 15, "integer": True, "offset": 0, "step": 1, "bits": 4}]
    nodes = [{"weights": {"a": 1}, "bias": -7, "true": 1, "false": 2}, *({"votes": {"value": n}} for n in (6, -2))]
    document = {"format": "tlc-model", "version": 2, "features": features, "output": {"offset": 1, "step": 0.25}}
    lines = cli("show", save_document(document | {"trees": [{"nodes": nodes}]})).out.splitlines()
    assert {"if a > 7: 2.5", "else: 0.5"} <= set(lines)
    document["output"]["sum_unit"] = 0
    path = save_document(document | {"units": [{"weights": {"a": 3}, "bias": -7}]})
    assert "value = 1 + 0.25 * (3*a - 7)" in cli("show", path).out
