"""The effect of each pass on the netlist. The property tests check that the passes preserve function."""

from collections import Counter
from itertools import pairwise, product
from pathlib import Path

import pytest

import tlc
from tests.helpers.hardware import read_manifest, run_words
from tests.helpers.models import make_document, make_integer_feature, make_staircase, save_document
from tlc.hardware.lowering.circuit import lower_model
from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import Add, And, CircuitLayer, GreaterEqual, Netlist, Ref
from tlc.hardware.passes.adders import make_adders
from tlc.hardware.passes.dead_code import eliminate_dead_cells
from tlc.hardware.passes.pipeline import pipeline_for_clock
from tlc.hardware.passes.simplify import simplify_logic
from tlc.hardware.ports import Port, PortRole, make_port
from tlc.quantisation.precision import Precision
from tlc.quantisation.quantiser import quantise_model
from tlc.support.signed_digits import to_signed_digits


def make_chain(units, classes, bits=8):
    """Each unit's true side is a leaf."""
    names = sorted({name for weights, _ in units for name in weights})
    nodes = []
    for index, (weights, bias) in enumerate(units):
        nodes += [{"weights": weights, "bias": bias, "true": 2 * index + 1, "false": 2 * index + 2}]
        nodes += [{"class": classes[index]}]
    features = [make_integer_feature(name, 0, 2**bits - 1) for name in names]
    return make_document(features, [*nodes, {"class": classes[-1]}], sorted(set(classes)))


def optimise_model(model, tmp_path, family="ecp5"):
    quantised = quantise_model(tlc.load(save_document(model, tmp_path / "model.json")), Precision()).model
    return make_adders(eliminate_dead_cells(simplify_logic(lower_model(quantised, "model"))), family)


def count_ops(netlist):
    return Counter(cell.op for cell in netlist.cells)


def list_gate_inputs(netlist, name):
    (gate,) = [cell for cell in netlist.cells if cell.name == name and cell.op == And()]
    return ["~" * bit.inverted + netlist.cells[bit.cell].name for bit in gate.operands]


@pytest.mark.parametrize("number", [*range(-70, 70), 2**80 - 1, 1 - 3**50])
def test_signed_digits_sum_to_value_and_are_not_adjacent(number):
    digits = to_signed_digits(number)
    assert sum(sign << shift for sign, shift in digits) == number
    assert all(later - earlier > 1 for (_, earlier), (_, later) in pairwise(digits))


def test_cse_shares_partial_sum_between_units(tmp_path):
    units = [({"a": 1, "b": 2, "c": 1}, -300), ({"a": 4, "b": 8, "d": 1}, -900), ({"a": -1, "b": -2, "e": 2}, 100)]
    assert count_ops(optimise_model(make_chain(units, "pqrs"), tmp_path))[Add()] == 4


def test_cse_shares_pair_within_one_unit(tmp_path):
    assert count_ops(optimise_model(make_chain([({"a": 5, "b": 5, "c": 1}, -900)], "pq"), tmp_path))[Add()] == 3


def test_equal_and_complementary_comparators_merge(tmp_path):
    units = [({"a": 1, "b": 2}, -300), ({"c": 1}, -9), ({"a": 2, "b": 4}, -600), ({"a": -1, "b": -2}, 301)]
    assert count_ops(optimise_model(make_chain(units, "pqrst"), tmp_path))[GreaterEqual()] == 2


def test_implied_comparator_is_removed_from_gate(tmp_path):
    units = [({"a": 1, "b": 1}, -400), ({"c": 1}, -9), ({"a": 1, "b": 1}, -200)]
    netlist = optimise_model(make_chain(units, "pqrs"), tmp_path)
    assert sorted(list_gate_inputs(netlist, "leaf6")) == ["~unit1", "~unit2"]
    assert count_ops(netlist)[Add()] == 1


def test_redundant_literal_is_absorbed(tmp_path):
    model = make_chain([({"a": 1}, 0), ({"b": 1}, 0), ({"c": 1}, 0)], "pqpr", bits=1)
    assert list_gate_inputs(optimise_model(model, tmp_path), "leaf5") == ["~unit1", "unit2"]
    build = tlc.compile(tmp_path / "model.json", output=tmp_path / "build")
    expected = [0 if a else 1 if b else 0 if c else 2 for c, b, a in product((0, 1), repeat=3)]
    assert run_words(build.path, range(8)) == expected


@pytest.mark.parametrize(("family", "max_operands"), [("xc7", 3), ("ecp5", 2)])
def test_adder_trees_are_balanced(tmp_path, family, max_operands):
    netlist = optimise_model(make_chain([({f"x{index}": 1 for index in range(64)}, -999)], "pq"), tmp_path, family)
    depths = []
    for cell in netlist.cells:
        below = max((depths[value.cell] for value in cell.operands if isinstance(value, Ref)), default=0)
        depths.append(below + (cell.op == Add()))
    assert max(depths) <= 6
    assert max(len(cell.operands) for cell in netlist.cells if cell.op == Add()) == max_operands


def test_faster_clock_increases_latency(cli):
    path = save_document(make_chain([({f"x{index}": index + 1 for index in range(30)}, -9999)], "pq"))
    latencies = []
    for clock in (10, 100, 200):
        cli("compile", path, "--clock", clock)
        latencies.append(read_manifest(Path("build"))["latency"])
    assert 1 == latencies[0] < latencies[1] < latencies[2]


@pytest.mark.parametrize("latency", [1, 2, 5, 40])
def test_requested_latency_is_exact(cli, latency):
    cli("compile", save_document(make_staircase(40, 5)), "--pipeline", latency)
    assert read_manifest(Path("build"))["latency"] == latency
    assert run_words(Path("build"), range(41)) == [x % 5 for x in range(41)]


def test_stage_keeps_margin_unless_it_costs_latency(tmp_path):
    deep, shallow = ({f"x{i}": 1 for i in range(16)}, -100), ({"y": 1, "z": 1}, -20)
    netlist = optimise_model(make_chain([deep, shallow], ["a", "b", "c"], bits=4), tmp_path)
    stages = {cell.name: cell.stage for cell in pipeline_for_clock(netlist, 190).cells}
    alone = pipeline_for_clock(optimise_model(make_chain([shallow], ["a", "b"], bits=4), tmp_path), 190)
    assert [cell.stage for cell in alone.cells if cell.name == "unit0"] == [0]
    assert stages["unit1"] == 1 < stages["unit0"]


def test_lookup_folds_where_a_later_constant_selects_equal_entries():
    builder = NetlistBuilder("top")
    assert builder.add_lookup([builder.add_input(make_port(PortRole.ROW), 0, 1, "a"), 0], [0, 0, 5, 7], "rom") == 0


def test_input_declared_in_a_later_layer_is_sampled_in_stage_0():
    builder, row, threshold = NetlistBuilder("top"), make_port(PortRole.ROW, 8), Port("threshold_i", "input", 8)
    value = builder.add_input(row, 0, 8, "a")
    for addend in range(1, 5):
        value = builder.add_sum(value, addend, "sum")
    builder.layer = CircuitLayer.ARGMAX
    result = builder.add_greater_equal(value, builder.add_input(threshold, 0, 8, "threshold"), "result")
    netlist = Netlist("top", tuple(builder.cells), (row, threshold), {make_port(PortRole.CLASS): result})
    stages = {cell.name: cell.stage for cell in pipeline_for_clock(netlist, 300).cells}
    assert stages["threshold"] == 0 < stages["result"] - 1
