"""With raw inputs, every word gets exactly the code of the manifest's float64 rule."""

import json
import math
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

import tlc
from tests.helpers import reference
from tests.helpers.hardware import RUNNERS, assert_lint_passes, read_manifest, run_words
from tests.helpers.models import (
    make_document,
    make_integer_feature,
    make_staircase,
    make_stump,
    save_document,
    save_rows,
)
from tlc.model.fixed_point import apply_input_formats
from tlc.synthesis.area import measure_luts


def make_code_probe_model(feature):
    """A tree whose class index is the lowest three and the highest two bits of the feature's code."""
    positions = sorted({0, 1, 2, feature["bits"] - 2, feature["bits"] - 1} & set(range(feature["bits"])))
    inner = 2 ** len(positions) - 1
    nodes = [
        {"feature": "x", "bit": positions[(index + 1).bit_length() - 1], "false": 2 * index + 1, "true": 2 * index + 2}
        for index in range(inner)
    ]
    classes = [f"c{index}" for index in range(inner + 1)]
    return make_document([feature], nodes + [{"class": label} for label in classes], classes)


def compute_expected_classes(build, words):
    manifest, quantised = read_manifest(build), reference.read_json(build / "tlc-quantised.json")
    [field], [coded] = manifest["inputs"], manifest["codes"]
    classes = []
    for word in words:
        number = word % 2 ** field["bits"]
        value = (number - (number >> field["bits"] - 1 << field["bits"]) * field["signed"]) * field["step"]
        code = coded["missing"] if word >> field["bits"] else reference.quantise_value(value, coded)
        classes.append(reference.classify_word(quantised, manifest | {"inputs": [coded]}, code))
    return classes


CASES = {
    "wires alone": ("u8", 0, 255, 0, 16, 4),
    "an offset and both saturations": ("u10", 0, 1023, 37, 4, 6),
    "a maximum below the top code": ("s10", -100, 300, -100, 2, 8),
    "a word coarser than the step": ("s8f2", -3, 9, -3.1, 0.03125, 9),
    "a code that starts below the word": ("u9", 0, 400, -77, 2, 8),
    "a step of 0.1, where float64 differs from decimals": ("s9f4", -2, 4, -2, 0.1, 6),
    "the same by comparators": ("s12f7", -2, 4, -2, 0.1, 6),
    "a step of 3": ("u11", 0, 2000, 500, 3, 7),
    "codes that no word has": ("u11", 0, 90, 0, 0.7, 7),
    "an offset that float64 loses": ("u10", 3, 1000, 3.0000000000000004, 1, 10),
    "the same with a wider step": ("s10", -3, 500, -2.9999999999999996, 4, 7),
    "one bit": ("s1", -1, 0, -1, 1, 1),
    "one code for every word": ("u4", 0, 9, -1.5, 0.3, 1),
    "negative fraction bits": ("u9f-3", 0, 4000, 20, 32, 7),
}


@pytest.mark.slow
@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_every_word_encodes_to_manifest_code(case, missing, tmp_path):
    word, low, high, offset, step, bits = CASES[case]
    feature = {"name": "x", "min": low, "max": high, "offset": offset, "step": step, "bits": bits, "missing": missing}
    path = save_document(make_code_probe_model(feature), tmp_path / "model.json")
    for target in ["verilog"] if missing else ["vhdl", "c"]:
        build = tlc.compile(path, target, tmp_path / target, pipeline=0, input_format=word, data=[[0]]).path
        words = range(2 ** (read_manifest(build)["inputs"][0]["bits"] + missing))
        assert run_words(build, words) == compute_expected_classes(build, words)
    if missing:
        assert_lint_passes(build)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_wide_words_encode_exactly_at_code_boundaries(seed, tmp_path):
    random = Random(seed)
    fraction, bits = random.randint(-3, 30), random.randint(2, 40)
    step = 2.0 ** random.randint(-fraction - 3, 8 - fraction) if bits > 9 else random.uniform(0.1, 99) * 2.0**-fraction
    offset = random.choice([random.uniform(-1, 1), 0, 1e-30, -0.1]) * step * 2**bits
    high = offset + step * 2**bits * random.uniform(0.6, 1.2)
    feature = {"name": "x", "min": offset, "max": high, "offset": offset, "step": step, "bits": bits}
    path = save_document(make_code_probe_model(feature), tmp_path / "model.json")
    build = tlc.compile(path, "c", tmp_path / "build", input_format=f"s53f{fraction}", data=[[0]]).path
    codes = [0, 1, 2**bits - 1, 2**bits, *(random.getrandbits(random.randint(1, bits)) for _ in range(200))]
    words = [(math.floor((offset + code * step) * 2**fraction) + side) % 2**53 for code in codes for side in (-1, 0, 1)]
    words += [2**52, 2**52 - 1]
    assert run_words(build, words) == compute_expected_classes(build, words)


@pytest.mark.parametrize("target", RUNNERS)
def test_per_feature_formats_give_documented_layout(cli, target):
    features = [
        make_integer_feature("a", -5, 20),
        {"name": "kind", "categories": ["p", "q", "r"]},
        make_integer_feature("b=c", 100, 140),
    ]
    model = make_stump(features, {"a": 2, "kind": {"q": 9}, "b=c": -1}, 105)
    cli("compile", save_document(model), "--target", target, "--input-format", "b=c=u10f2", "--input-format", "s7")
    manifest = read_manifest(Path("build"))
    assert [(field["lsb"], field["bits"]) for field in manifest["inputs"]] == [(0, 7), (7, 2), (9, 10)]
    assert manifest["fidelity"]["exact"]
    rows = [{"a": a, "kind": k, "b=c": b} for a in (-64, -5, 3, 9, 63) for k in "pq" for b in (0, 111, 123, 255)]
    words = [row["a"] % 128 | "pq".index(row["kind"]) << 7 | 4 * row["b=c"] << 9 for row in rows]
    assert run_words(Path("build"), words) == [reference.classify_row(model, row) for row in rows]
    assert json.loads(cli("sim", "build", save_rows(rows), "--json").out)["agreement"] == 1


def test_default_words_are_the_narrowest_that_hold_the_range(cli):
    features = [
        make_integer_feature("a", 0, 255),
        make_integer_feature("b", -128, 127),
        make_integer_feature("c", -1, 128),
        make_integer_feature("d", 1000, 1003),
    ]
    assert (
        "1 of u8"
        in cli("compile", save_document(make_stump(features, dict.fromkeys("abcd", 1), -1100)), "--raw-inputs").out
    )
    assert [field["format"] for field in read_manifest(Path("build"))["inputs"]] == ["u8", "s8", "s9", "u10"]


def test_disagreement_includes_word_rounding(cli):
    feature = {"name": "x", "min": 0, "max": 4, "offset": 0, "step": 0.1, "bits": 6}
    model, data = (
        save_document(make_stump([feature], {"x": 1}, -13)),
        save_rows([{"x": 1.45}, {"x": 1.6}, {"x": 0.5}, {"x": 3}]),
    )
    result = json.loads(cli("compile", model, "--input-format", "u3f1", "--json").out)
    assert (result["exact"], result["disagreement"]) == (False, pytest.approx(0.1 / 4, abs=0.01))
    assert cli("predict", model, data).out.split() == ["class", "yes", "yes", "no", "yes"]
    assert cli("predict", "build", data).out.split() == ["class", "no", "yes", "no", "yes"]
    assert "25.0%" in cli("compile", model, "--input-format", "u3f1", "--data", data, status=2).err
    assert "--input-format" in cli("sim", "build", save_rows([{"x": 1.45}] * 9), status=1).err


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("u6", "0 to 63, too little for 'x', from 0 to 200"),
        ("s8f4", "-8 to 7.9375"),
        ("q8.8", "such as u8"),
        ("u0", "1 to 53 bits"),
        ("s64", "1 to 53 bits"),
        ("y=u8", "no numeric feature 'y'"),
    ],
)
def test_invalid_format_is_rejected(cli, word, cause):
    assert cause in cli("compile", save_document(make_staircase(200, 2)), "--input-format", word, status=2).err


def test_narrow_word_is_accepted_until_data_exceeds_it(cli):
    model = save_document(make_stump([make_integer_feature("x", -32, 100)], {"x": 1}, 5))
    assert "beyond the word for 'x'" in cli("compile", model, "--input-format", "u7").out
    cli("sim", "build", save_rows([{"x": 0}, {"x": 127}]))
    beyond = save_rows([{"x": 0}, {"x": -9}])
    assert "--input-format" in cli("sim", "build", beyond, status=1).err
    assert "50.0%" in cli("compile", model, "--input-format", "u7", "--data", beyond, status=2).err


def test_too_many_codes_are_rejected_with_hint(cli):
    feature = {"name": "x", "min": 0, "max": 60, "offset": 0, "step": 0.001, "bits": 16}
    model = save_document(make_stump([feature], {"x": 1}, -999))
    assert "--input-bits 12" in cli("compile", model, "--raw-inputs", status=2).err
    cli("compile", model, "--raw-inputs", "--input-bits", 12, "--target", "c")


@pytest.mark.slow
def test_area_includes_input_encoder(tmp_path):
    feature = {"name": "x", "min": 0, "max": 4000, "offset": 5, "step": 300, "bits": 3}
    model = tlc.load(save_document(make_code_probe_model(feature), tmp_path / "model.json"))
    assert (
        measure_luts(replace(model, features=apply_input_formats(model.features, ["u12"])), "ice40")
        > measure_luts(model, "ice40") + 10
    )
