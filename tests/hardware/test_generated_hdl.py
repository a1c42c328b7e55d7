"""The named constants and the comments of generated HDL are correct."""

import re
from pathlib import Path
from random import Random

import pytest

from tests.helpers.hardware import CLOCKED_TARGETS, assert_lint_passes, read_manifest, run_testbench
from tests.helpers.models import make_document, make_integer_feature, make_stump, save_document
from tests.helpers.networks import make_lut_network
from tlc.compiler.circuit import build_netlist
from tlc.compiler.directory import open_build
from tlc.compiler.options import BuildOptions
from tlc.hardware.netlist.cells import Add, Input

every_hdl = pytest.mark.parametrize("target", CLOCKED_TARGETS)


def read_source():
    return Path("build", read_manifest(Path("build"))["sources"][0]).read_text()


def find_constants(source):
    pattern = r"""\b((?:FEATURE|CLASS)_\w+) (?::.*:)?= (?:\d+'d|\d+d")?(\d+)"""
    return {name: int(value) for name, value in re.findall(pattern, source)}


@every_hdl
def test_constants_give_each_feature_slice_and_class_index(cli, target):
    features = [make_integer_feature("a b", 0, 7) | {"missing": True}, make_integer_feature("A-B", 0, 31)]
    model = make_stump(features, {"a b": 3, "A-B": -1}, 4)
    model["classes"] += ("O", "-1", "1")  # CLASS_O would collide with class_o in VHDL
    cli("compile", save_document(model), "--target", target, "--pipeline", 0)
    assert find_constants(read_source()) == {
        "FEATURE_A_B_LSB": 0,
        "FEATURE_A_B_WIDTH": 3,
        "FEATURE_A_B_MISSING_LSB": 3,
        "FEATURE_A_B_MISSING_WIDTH": 1,
        "FEATURE_A_B_2_LSB": 4,
        "FEATURE_A_B_2_WIDTH": 5,
        "CLASS_NO_INDEX": 0,
        "CLASS_YES_INDEX": 1,
        "CLASS_O_INDEX": 2,
        "CLASS_MINUS_1_INDEX": 3,
        "CLASS_1_INDEX": 4,
    }
    assert re.search(r"in_a_b_2 <?= .*x_i.*FEATURE_A_B_2_LSB.*FEATURE_A_B_2_WIDTH", read_source())
    assert "PASS" in run_testbench(Path("build")).stdout


@pytest.mark.slow
def test_constants_of_an_unread_feature_pass_lint(cli):
    model = make_stump([make_integer_feature("a", 0, 7)], {"a": 1}, -3)
    model["trees"][0]["nodes"][1]["class"] = "no"
    model["trees"] *= 2
    cli("compile", save_document(model))
    assert_lint_passes(Path("build"))


def evaluate_adders(netlist, row):
    """The value of each input and adder cell, by name."""
    values = {}
    for cell in netlist.cells:
        if isinstance(cell.op, Input):
            values[cell.name] = row >> cell.op.lsb & cell.max_value
        elif cell.op == Add():
            values[cell.name] = sum(
                ((values[netlist.cells[ref.cell].name] >> ref.lsb ^ -ref.inverted) % 2**ref.width) << ref.shift
                for ref in cell.operands
            )
    return values


@every_hdl
def test_shared_sum_comments_equal_the_signal_values(cli, target):
    random, names, nodes = Random(0), "abcd", []
    for index in range(12):
        weights = {name: random.randint(-99, 99) for name in names}
        bias = -sum(weights.values()) * 32
        nodes += [{"weights": weights, "bias": bias, "true": 2 * index + 1, "false": 2 * index + 2}]
        nodes += [{"class": ("no", "yes")[index % 2]}]
    model = make_document([make_integer_feature(name, 0, 63) for name in names], [*nodes, {"class": "no"}])
    cli("compile", save_document(model), "--target", target, "--pipeline", 0)
    formulas = dict(re.findall(r"(?://|--|#) (shared_sum\d+) = (.*), used by unit\d+", read_source()))
    assert formulas.keys() == set(re.findall(r"shared_sum\d+", read_source()))
    assert any(formula.count("in_") > 2 for formula in formulas.values())
    netlist = build_netlist(open_build("build").model, BuildOptions(pipeline=0))
    for _ in range(10):
        values = evaluate_adders(netlist, random.getrandbits(netlist.row_bits))
        for name, formula in formulas.items():
            assert eval(formula.replace(" in_", " * in_"), dict(values)) == values[name]


@every_hdl
def test_lut_comments_match_tlc_show(cli, target):
    make_lut_network(Random(0), 4, [8], 3, [1] * 8).save("model.json")
    cli("compile", "model.json", "--target", target, "--pipeline", 0)
    pattern = r"(table\d+) = (lookup\(0x.*?\))"
    shown, commented = (dict(re.findall(pattern, text)) for text in (cli("show", "model.json").out, read_source()))
    assert commented.keys() == set(re.findall(r'(?:wire |wire\("|signal )(table\d+)\b', read_source()))
    assert len(commented.keys() & shown.keys()) > 10
    assert all(commented[name] == shown[name] for name in commented.keys() & shown.keys())
