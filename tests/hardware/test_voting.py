"""Simulates the emitted LUTs, vote counters and argmax against the model evaluator."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.hardware import run_words
from tlc.compiler.circuit import build_netlist
from tlc.compiler.driver import compile_build
from tlc.compiler.options import BuildOptions
from tlc.hardware.lowering.circuit import lower_model
from tlc.hardware.netlist.cells import Lookup
from tlc.hardware.passes.dead_code import eliminate_dead_cells
from tlc.model.definition import ModelDefinition, ThresholdUnit, TruthTable
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import Bit, Code, NumberFeature, Term

BITS = 14


def make_bit_model(classes, tables, base_votes=None):
    """A model whose units are the bits of the bus."""
    feature = NumberFeature("x", 0, 2**BITS, code=Code(0, 1, BITS))
    units = tuple(ThresholdUnit({Term(0, Bit(position)): 1}, 0) for position in range(BITS))
    return ModelDefinition((feature,), tuple(range(classes)), units, tables=tuple(tables), base_votes=base_votes or {})


def make_voting_model(classes, weights, fan_in):
    generator = random.Random(classes)
    return make_bit_model(
        classes,
        (
            TruthTable(tuple(generator.sample(range(BITS), fan_in)), generator.getrandbits(2**fan_in), {label: weight})
            for label in range(classes)
            for weight in weights
        ),
        {generator.randrange(classes): 1} if len(weights) > 2 else {},
    )


def assert_circuit_equals_model(model, directory, lut_inputs=6):
    words = random.Random(0).sample(range(2**BITS), 400)
    expected = ModelEvaluator(model).classify_rows(np.array(words, float)[:, None]).tolist()
    compile_build(replace(model, lut_inputs=lut_inputs), BuildOptions(pipeline=0), directory, render_testbench=None)
    assert len(set(expected)) > 1
    assert run_words(Path(directory), words) == expected


def count_luts(model):
    return sum(isinstance(address.op, Lookup) for address in eliminate_dead_cells(lower_model(model, "top")).cells)


@pytest.mark.slow
@pytest.mark.parametrize("fan_in", [4, 6])
@pytest.mark.parametrize("classes", [2, 3, 7, 10, 27, 29])
@pytest.mark.parametrize("weights", [[1], [1, 2], [1, 2, 4], [1] * 7, [1, 2, -4] * 4, [90, 33, -70]], ids=str)
def test_argmax_selects_first_maximum(classes, weights, fan_in, tmp_path):
    assert_circuit_equals_model(make_voting_model(classes, weights, fan_in), tmp_path, fan_in)


def test_classes_that_share_six_inputs_take_one_lut_per_index_bit(tmp_path):
    winners = [random.Random(address).randrange(26) for address in range(64)]
    inits = [sum(1 << address for address, winner in enumerate(winners) if winner == label) for label in range(26)]
    model = make_bit_model(26, (TruthTable((0, 2, 3, 7, 8, 13), mask, {label: 1}) for label, mask in enumerate(inits)))
    assert count_luts(model) == 5
    assert_circuit_equals_model(model, tmp_path)


def test_two_bit_scores_use_radix_3_argmax():
    assert count_luts(make_voting_model(27, [1, 2], 6)) - 2 * 27 <= 2.5 * 27


def test_duplicate_luts_merge():
    duplicates = [TruthTable((0, 1, 2, 3, 4, 5), 0x0123456789ABCDEF)] * 2
    readers = [TruthTable((BITS + label, 6, 7, 8, 9, 10), 0x6996C33CA55A0FF0 >> label, {label: 1}) for label in (0, 1)]
    assert count_luts(make_bit_model(2, duplicates + readers)) == 2  # the merged pair, and one LUT for the rest


@pytest.mark.parametrize(("lut_inputs", "family", "expected"), [(None, "xc7", 6), (None, "ecp5", 4), (4, "xc7", 4)])
def test_lut_size_comes_from_model_or_else_family(lut_inputs, family, expected):
    model = replace(make_voting_model(7, [1] * 7, 4), lut_inputs=lut_inputs)
    cells = build_netlist(model, BuildOptions(pipeline=0, family=family)).cells
    assert max(len(cell.operands) for cell in cells if cell.keep) == expected
