"""Every entry point refuses input over a limit, and names it. Most limits are lowered, to keep the inputs small."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import RidgeClassifier
from sklearn.tree import DecisionTreeClassifier

import tlc
from tests.helpers.models import (
    make_document,
    make_integer_feature,
    make_staircase,
    make_stump,
    save_document,
    save_rows,
)
from tlc.data import delimited
from tlc.support import limits
from tlc.support.errors import InputError


@pytest.mark.parametrize(
    ("limit", "noun", "size"),
    [
        ("MAX_NODES", "nodes", 9),
        ("MAX_CLASSES", "classes", 5),
        ("MAX_FEATURES", "features", 1),
        ("MAX_WEIGHTS", "weights", 4),
    ],
)
def test_model_may_reach_but_not_exceed_limit(cli, monkeypatch, limit, noun, size):
    rows, labels = np.arange(5.0).repeat(4)[:, None], np.arange(5).repeat(4)
    table = save_rows([{"x": row[0], "class": label} for row, label in zip(rows, labels, strict=True)])
    path, fitted = save_document(make_staircase(4, 5)), DecisionTreeClassifier().fit(rows, labels)
    monkeypatch.setattr(limits, limit, size)
    assert tlc.load(path).predict([[3]]).tolist() == ["c3"]
    monkeypatch.setattr(limits, limit, size - 1)
    message = f"{noun} are over tlc's limit of {size - 1}"
    for words in (["compile", path], ["predict", path, table], ["train", table, "--no-prune", "-o", "trained.json"]):
        assert message in cli(*words, status=2).err
    for call in (lambda: tlc.from_estimator(fitted), lambda: tlc.TLUTreeClassifier(prune=False).fit(rows, labels)):
        with pytest.raises(InputError, match=message):
            call()
    assert sorted(file.name for file in Path().iterdir()) == ["model.json", "rows.csv"]


def test_too_many_classes_are_refused_before_training(cli):
    table = save_rows([{"x": row % 7, "class": f"c{row}"} for row in range(limits.MAX_CLASSES + 1)])
    assert "10,001 classes are over tlc's limit of 10,000" in cli("train", table, status=2).err


def test_too_many_categories(cli):
    feature = {"name": "town", "categories": list(range(limits.MAX_CATEGORIES + 1))}
    assert (
        "65,537 categories of 'town'"
        in cli("compile", save_document(make_document([feature], [{"class": "no"}])), status=2).err
    )


def test_linear_model_is_refused_before_its_pairs_are_made(monkeypatch):
    monkeypatch.setattr(limits, "MAX_WEIGHTS", 49)
    with pytest.raises(InputError, match="50 weights"):
        tlc.from_estimator(RidgeClassifier().fit(np.eye(5), range(5)))  # without the ranges that converting needs


@pytest.mark.parametrize("command", ["compile", "import"])
def test_huge_model_file_is_refused_unread(cli, command):
    Path("huge.json").touch()
    os.truncate("huge.json", 10**11)
    assert "100,000,000,000 bytes in a model file are over" in cli(command, "huge.json", status=2).err


def test_no_model_is_saved_that_could_not_be_read(cli, monkeypatch):
    model = tlc.load(save_document(make_staircase(4, 5)))
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", 100)
    with pytest.raises(InputError, match="bytes in a model file"):
        model.save("copy.json")


def test_size_limit_applies_only_to_tables_in_memory(cli, monkeypatch):
    with pytest.raises(InputError, match="10,000,000,000 values"):
        tlc.TLUTreeClassifier().fit(sparse.eye(100_000), np.arange(100_000) % 2)
    monkeypatch.setattr(limits, "MAX_VALUES_IN_MEMORY", 7)
    table = save_rows([{"x": x, "class": x % 2} for x in range(4)])
    assert "8 values" in cli("train", table, status=2).err
    cli("predict", save_document(make_staircase(4, 5)), table)


def test_endless_line(cli, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50)
    monkeypatch.setattr(delimited, "MAX_LINE_LENGTH", 50)
    Path("rows.csv").write_text("x,class\n" + "1," * 99)
    assert "a line is over tlc's limit of 50" in cli("train", "rows.csv", status=2).err


@pytest.mark.parametrize(
    ("option", "maximum"),
    [("--pipeline", 1000), ("--bus-width", 65536), ("--user-bits", 64), ("--weight-bits", 48), ("--input-bits", 48)],
)
def test_option_past_its_limit(cli, option, maximum):
    path = save_document(make_stump([make_integer_feature("x", 0, 9)], {"x": 1}, -3))
    message = cli("compile", path, "--interface", "axis", option, 10**9, status=2).err
    assert option in message and str(maximum) in message


@pytest.mark.parametrize("prefix", ["", "0.", "1e"])
@pytest.mark.parametrize(("path", "key"), [("build/tlc-quantised.json", "bias"), ("build/manifest.json", "latency")])
def test_long_number_is_refused(cli, prefix, path, key):
    cli("compile", save_document(make_staircase(3, 2)))
    number = prefix.ljust(2_000_000, "7")
    Path(path).write_text(re.sub(rf'"{key}": ?-?\d+', f'"{key}": {number}', Path(path).read_text(), count=1))
    message = cli("show", "build", status=2).err
    assert path in message and "2,000,000 characters" in message and "limit of 4,300" in message and len(message) < 300


@pytest.mark.parametrize("key", ["latency", "cells"])
def test_huge_manifest_count_is_refused(cli, key):
    cli("compile", save_document(make_staircase(3, 2)), "--pipeline", 2)
    path = Path("build/manifest.json")
    path.write_text(re.sub(rf'"{key}": \d+', f'"{key}": {10**15}', path.read_text()))
    assert re.search(rf"<= \d+ - at `\$.{key}`", cli("sim", "build", status=2).err)


def test_page_states_each_limit():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    assert not [
        name
        for name, value in vars(limits).items()
        if name.startswith("MAX_") and name not in ("MAX_VOTES", "MAX_FLOAT_EXPONENT") and f" {value:,}" not in page
    ]
