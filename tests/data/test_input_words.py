"""The word and the code that training gives each numeric feature."""

import json
from pathlib import Path

import numpy as np
import pytest

import tlc
from tests.helpers.hardware import read_manifest
from tests.helpers.models import save_rows
from tlc.data.dataset_builder import make_dataset
from tlc.data.input_words import assign_word_codes, record_input_formats
from tlc.model.features import Code
from tlc.support.errors import InputError
from tlc.support.word_format import FixedPointFormat


def assign_code(values, *formats):
    rows = np.asarray(values)[:, None]
    dataset = make_dataset(rows, (0, 1), np.arange(len(rows)) % 2)
    return assign_word_codes(record_input_formats(dataset, formats)).features[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ap_fixed<16,6>", "s16f10"),
        ("ap_ufixed<8, 10>", "u8f-2"),
        ("ap_fixed<8,-1,AP_RND,AP_SAT>", "s8f9"),
        ("ap_int<12>", "s12"),
        ("ap_uint<1>", "u1"),
    ],
)
def test_hls_types_are_parsed(text, expected):
    assert str(FixedPointFormat.parse(text)) == expected


@pytest.mark.parametrize("text", ["ap_fixed<16>", "ap_int<8,2>", "ap_uint<0>", "ap_int<64>", "u 8"])
def test_invalid_format_is_rejected_before_the_data_is_read(text):
    with pytest.raises(InputError, match="word format"):
        tlc.train("absent.csv", input_format=text)


@pytest.mark.parametrize(
    ("low", "high", "formats", "word", "code"),
    [
        (0, 100, (), "u7", Code(0, 1, 7)),
        (0, 100, ("u12",), "u12", Code(0, 1, 7)),
        (0, 128, ("s16f4",), "s16f4", Code(0, 1, 8)),
        (-128, 127, (), "s8", Code(-128, 1, 8)),
        (-1, 128, (), "s9", Code(-256, 1, 9)),
        (-1, 128, ("u7",), "u7", Code(0, 1, 7)),
        (0, 100, ("u8f-2",), "u8f-2", Code(0, 4, 5)),
    ],
)
def test_integer_column_gets_smallest_interval(low, high, formats, word, code):
    feature = assign_code(range(low, high + 1), *formats)
    assert (str(feature.word), feature.code, feature.training_range) == (word, code, (low, high))


REAL_COLUMNS = {
    "normal": lambda random: random.normal(size=2000),
    "heavy tail": lambda random: random.lognormal(0, 4, 2000),
    "large offset": lambda random: 1e12 + random.normal(size=2000),
    "mostly zeros": lambda random: random.exponential(size=2000) * (random.random(2000) < 0.05),
    "tiny": lambda random: 1e-200 * random.normal(size=2000),
}


@pytest.mark.parametrize("name", REAL_COLUMNS)
def test_real_column_gets_word_that_resolves_its_percentiles(name):
    values = REAL_COLUMNS[name](np.random.default_rng(0))
    feature, percentiles = assign_code(values), np.quantile(np.unique(values), np.linspace(0, 1, 21))
    words = feature.word.encode_values(percentiles)
    assert np.diff(words).min() >= 8
    assert (feature.encode_values(percentiles) == words - feature.word.min_word).all()


@pytest.mark.parametrize(("word", "cause"), [("u8f8", "too little"), ("u8f-3", "too coarse")])
def test_word_that_cannot_hold_a_column_is_rejected(word, cause):
    with pytest.raises(InputError, match=cause):
        assign_code(np.linspace(0, 3, 50), word)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "cg", "perceptron"])
def test_plain_compile_uses_the_recorded_words_and_family(cli, method):
    rows = np.random.default_rng(0).integers(0, 101, (200, 2)).tolist()
    data = save_rows([{"a": a, "b": b, "y": "p" if a > b else "q"} for a, b in rows])
    cli(
        "train", data, "--method", method, "--input-format", "u12", "--input-format", "b=ap_int<9>", "--family", "ice40"
    )
    cli("compile", "model.json")
    manifest = read_manifest(Path("build"))
    assert ([field["format"] for field in manifest["inputs"]], manifest["family"]) == (["u12", "s9"], "ice40")
    assert tlc.load_build("build").manifest.select_family(None) == "ice40"
    probes = save_rows([{"a": a, "b": 50} for a in (3, 101, 127, 4095)], "probes.csv")
    assert "3 of 4 rows" in cli("predict", "model.json", probes).err
    assert json.loads(cli("sim", "build", probes, "--json").out)["agreement"] == 1
    cli("compile", "model.json", "--input-format", "u10", "--family", "xc7")
    manifest = read_manifest(Path("build"))
    assert ([field["format"] for field in manifest["inputs"]], manifest["family"]) == (["u10", "u10"], "xc7")


@pytest.mark.slow
def test_default_tree_equals_its_circuit_on_raw_values(tmp_path):
    random = np.random.default_rng(0)
    rows = np.column_stack([random.normal(size=3000), random.lognormal(0, 2, 3000), 1e9 + random.normal(size=3000)])
    labels = rows[:, 0] + np.log(rows[:, 1]) / 2 > rows[:, 2] - 1e9
    model = tlc.train(rows[:500], labels[:500])
    build = tlc.compile(model, output=tmp_path / "build", pipeline=0)
    assert build.result.exact
    assert {field["offset"] for field in build.manifest.inputs} == {0}
    with pytest.warns(UserWarning, match="outside the model's range"):
        predictions = model.predict(rows)
        assert (build.predict(rows) == predictions).all()
    assert np.mean(predictions == labels) > 0.85
    assert build.prove().proved


def test_twos_complement_patterns_are_refused_for_signed_word(cli):
    save_rows([{"x": f"0x{value & 255:02x}", "class": int(value > 50)} for value in range(-2, 120)])
    assert "-1 in two's complement" in cli("train", "rows.csv", "--keep", "x", "--input-format", "s8", status=2).err
