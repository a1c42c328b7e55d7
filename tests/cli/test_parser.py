"""Command-line spellings, and usage errors."""

import shlex
from dataclasses import fields
from unittest.mock import Mock

import pytest

import tlc
from tlc.cli.parser import MODULES, run_command


class InterceptedError(Exception):
    pass


def parse_keywords(monkeypatch, command_line):
    """Return the keywords that a command passes to its Python function."""
    argv = shlex.split(command_line, comments=True)
    function = Mock(side_effect=InterceptedError)
    monkeypatch.setitem(vars(tlc), {"import": "import_model"}.get(argv[0], argv[0]), function)
    with pytest.raises(InterceptedError):
        run_command(argv)
    return function.call_args.kwargs


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("train -", {"data": tlc.DataFile("-"), "output": "model.json", "prune": True, "seed": 0}),
        ("train -o m.json d --no-prune --no-whiten", {"output": "m.json", "prune": False, "whiten": False}),
        ("train d -om.json --seed 1 --seed=2 --heuristics cu", {"output": "m.json", "seed": 2, "heuristics": "CU"}),
        ("train d --ignore a b --ignore 3 --label none", {"ignore": ("a", "b", "3"), "label": "none"}),
        ("train d --ignore '[1]' --label '{}' --keep -1", {"ignore": ("[1]",), "label": "{}", "keep": ("-1",)}),
        ("train --label '' -- -d.csv", {"data": tlc.DataFile("-d.csv"), "label": ""}),
        ("train d --no-header --delimiter '\\t'", {"data": tlc.DataFile("d", header_line=0, delimiter="\t")}),
        ("train d --number-base 2 --number-base a=16", {"data": tlc.DataFile("d", number_base={None: 2, "a": 16})}),
        ("compile --input-format=u8 --input-format a=s12 m", {"input_format": ("u8", "a=s12"), "model": "m"}),
        ("compile m --max-disagreement 0.5% --clock 99.5", {"max_disagreement": 0.005, "clock_mhz": 99.5}),
        ("compile m --pipeline 0 --data - --scores", {"pipeline": 0, "data": tlc.DataFile("-"), "scores": True}),
        ("import f --range -8:7 --range a=-1.5:2", {"ranges": {None: (-8, 7), "a": (-1.5, 2)}}),
        ("import f --range=-.5:1e3 --missing -999", {"ranges": {None: (-0.5, 1000)}, "missing": -999}),
        ("import f --classes -1 1", {"classes": ("-1", "1")}),
        ("explore d --budgets 8 16 --min-accuracy 95%", {"budgets": (8, 16), "min_accuracy": 0.95}),
        ("refine m d --validation v --member x", {"validation": tlc.DataFile("v", members=("x",))}),
    ],
)
def test_flags_become_keywords(monkeypatch, command_line, expected):
    keywords = parse_keywords(monkeypatch, command_line)
    assert {name: keywords[name] for name in expected} == expected


@pytest.mark.parametrize("command", ["train", "import", "refine", "shrink", "explore", "compile"])
def test_help_examples_parse(monkeypatch, command):
    expected = {field.name for field in fields(MODULES[command].run.__annotations__["arguments"])}
    for example in MODULES[command].EXAMPLES:
        assert set(parse_keywords(monkeypatch, example.removeprefix("tlc "))) == expected


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("", "a command is required"),
        ("compil m", "compil"),
        ("compile", "MODEL"),
        ("compile m extra", "extra"),
        ("compile m --absent", "--absent"),
        ("compile m --name", "--name"),
        ("compile m --name ''", "name"),
        ("compile m --target pascal", "verilog"),
        ("compile m --weight-bits 1.5", "--weight-bits"),
        ("compile m --weight-bits 1", "--weight-bits must be an integer from 2"),
        ("compile m --bus-width 8", "--bus-width needs --interface axis"),
        ("compile m --encoding cp1251", "--encoding applies to a data file"),
        ("train d --ignore", "--ignore"),
        ("train d --prune", "--prune"),
        ("train d --max-luts 9 --no-prune", "--no-prune applies to trees"),
        ("train d --no-header --header-line 2", "--no-header cannot be combined with --header-line"),
        ("shrink m d", "--max-luts"),
        ("import f --range 3", "LOW:HIGH"),
        ("import f --label y", "--label has no effect without --data"),
        ("sim b --family ecp5", "--family has no effect without --post-synth"),
        ("report b --label y", "--label has no effect without"),
        ("prove b --max-seconds nan", "--max-seconds"),
        ("synth b --family xc7 --seed 2", "--seed needs place and route"),
    ],
)
def test_usage_error_is_one_line_before_any_work(cli, command_line, expected):
    output = cli(*shlex.split(command_line), status=2)
    [line] = output.err.splitlines()
    assert expected in line and not output.out
