"""A model records each feature's number base, and later data is read in that base."""

import json
from pathlib import Path

import pandas as pd
import pytest

import tlc
from tlc.data.data_file import DataFile
from tlc.data.dataset_builder import infer_features_and_rows, read_dataset
from tlc.data.row_encoding import encode_rows
from tlc.model.features import NumberFeature
from tlc.support.errors import InputError

BINARY, HEXADECIMAL = ([NumberFeature("word", 0, 255, True, number_base=base)] for base in (2, 16))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "spec", "low_word", "high_word"), [(2, "08b", 0b1000, 0b11000000), (16, "02x", 0x10, 0x90)]
)
def test_trained_model_and_build_use_recorded_base(cli, base, spec, low_word, high_word):
    Path("train.csv").write_text("word,class\n" + "".join(f"{word:{spec}},{word > 99}\n" for word in range(256)))
    cli("train", "train.csv", "--number-base", base)
    cli("compile", "model.json")
    assert json.loads(Path("model.json").read_text())["features"][0]["number_base"] == base
    Path("rows.csv").write_text(f"word\n{low_word:{spec[-1]}}\n{high_word:{spec[-1]}}\n")
    for source in ("model.json", "build"):
        assert cli("predict", source, "rows.csv").out == "class\nFalse\nTrue\n"
    assert tlc.load("model.json").predict({"word": [f"{high_word:{spec}}"]}).tolist() == ["True"]


@pytest.mark.parametrize(
    ("text", "bases", "expected"),
    [
        ("word\n10\n90\n", {}, [0x10, 0x90]),
        ("word\n10\n90\n", {"word": 10}, [10, 90]),
        ("word\n10\n90\n", {None: 10}, [10, 90]),
        ('{"word": 10}\n{"word": 90}\n', {}, [10, 90]),
        ('{"word": "10"}\n{"word": "90"}\n', {}, [0x10, 0x90]),
    ],
)
def test_recorded_base_yields_to_options_and_typed_numbers(tmp_path, text, bases, expected):
    (path := tmp_path / "rows").write_text(text)
    assert encode_rows(HEXADECIMAL, DataFile(path, number_base=bases)).ravel().tolist() == expected


def test_training_records_base_per_column(tmp_path):
    (path := tmp_path / "rows").write_text("word,count,class\n0011,7,a\n0100,12,b\n")
    features = read_dataset(DataFile(path, number_base={None: 2}))[0].features
    assert [feature.number_base for feature in features] == [2, 10]


def test_frame_strings_use_recorded_base_and_numbers_do_not():
    assert encode_rows(BINARY, pd.DataFrame({"word": ["00101101", "11"]})).ravel().tolist() == [45, 3]
    assert encode_rows(BINARY, pd.DataFrame({"word": [45, 11]})).ravel().tolist() == [45, 11]
    with pytest.raises(InputError, match="'45' is not a number in base 2"):
        encode_rows(BINARY, {"word": ["45"]})
    with pytest.raises(InputError, match="row 2, column 'word': '101101' looks like a bit string"):
        encode_rows(BINARY, pd.DataFrame({"word": [11, 101101]}))


def test_zero_padded_bits_in_frame_are_refused():
    frame = pd.DataFrame({"word": ["11111111", "00101101"]})
    for read in (infer_features_and_rows, lambda data: encode_rows([NumberFeature("word", 0, 255)], data)):
        with pytest.raises(InputError, match="row 2, column 'word': '00101101' may be binary or decimal"):
            read(frame)
    assert infer_features_and_rows(frame, categorical=["word"])[0][0].categories == ("00101101", "11111111")
