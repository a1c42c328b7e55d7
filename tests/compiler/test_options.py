"""Random models with raw inputs, optional ports and a stream wrapper, in every target that supports them."""

from itertools import product
from pathlib import Path
from random import Random

import pytest

import tlc
from tests.helpers.builds import make_random_options
from tests.helpers.hardware import CLOCKED_TARGETS, RUNNERS, assert_lint_passes, read_manifest, run_testbench
from tests.helpers.models import make_document, make_integer_feature, make_random_model, make_staircase, save_document
from tlc.simulation.check import simulate_build


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(14))
def test_random_options_pass_testbench_and_sim(seed, tmp_path):
    random = Random(seed)
    model = make_random_model(random)
    for target in RUNNERS:
        build = tlc.compile(
            save_document(model, tmp_path / "model.json"),
            target,
            tmp_path / target,
            **make_random_options(random, model, target),
        )
        if target == "verilog":
            assert_lint_passes(build.path)
        if target != "netlist":
            process = run_testbench(build.path)
            assert (process.returncode, process.stdout[:4], process.stderr) == (0, "PASS", "")
        if seed % 4 == 0 or target == "netlist":
            result = simulate_build(build)
            assert (result.mismatch, result.latency) == (None, build.manifest.latency)


def make_voting_model():
    """Three stumps on each of a and b vote among three classes, on top of a table and base votes."""
    trees = [
        {"nodes": [{"weights": {name: 1}, "bias": -threshold, "true": 1, "false": 2}, {"class": yes}, {"class": no}]}
        for name in "ab"
        for threshold, yes, no in ((2, "p", "q"), (5, "r", "p"), (7, "r", "q"))
    ]
    return make_document([make_integer_feature("a", 1, 9), make_integer_feature("b", -3, 8)], [], ["p", "q", "r"]) | {
        "trees": trees,
        "units": [{"weights": {"a": 1, "b": -1}, "bias": 0}],
        "tables": [{"inputs": [0], "cells": "2", "votes": {"q": -3, "p": 2}}],
        "base_votes": {"p": -1, "r": 1},
    }


def compute_expected_votes(a, b):
    a, b = min(max(a, 1), 9), min(max(b, -3), 8)
    p = -1 + 2 * (a > b) + sum((x > 2) + (x <= 5) for x in (a, b))
    q = -3 * (a > b) + sum((x <= 2) + (x <= 7) for x in (a, b))
    return [p, q, 1 + sum((x > 5) + (x > 7) for x in (a, b))]


@pytest.mark.slow
@pytest.mark.parametrize("target", [*CLOCKED_TARGETS, "c"])
def test_optional_outputs_match_reference(cli, target):
    """Exhaustively, with independently computed vectors."""
    options = ["--input-format", "s5", "--scores", "--margin", "--saturation-flag", "--pipeline", 0]
    cli("compile", save_document(make_voting_model()), "--target", target, *options)
    manifest, lines = read_manifest(Path("build")), []
    for a, b in product(range(-16, 16), repeat=2):
        votes = compute_expected_votes(a, b)
        scores = [count - manifest["score_offset"] for count in votes]
        ports = {
            "x_i": a % 32 | b % 32 << 5,
            "class_o": votes.index(max(votes)),
            "margin_o": sorted(votes)[2] - sorted(votes)[1],
            "scores_o": sum(score << index * manifest["score_bits"] for index, score in enumerate(scores)),
            "saturated_o": not (1 <= a <= 9 and -3 <= b <= 8),
        }
        lines.append(" ".join(f"{ports[p['name']]:0{-(-p['bits'] // 4)}x}" for p in manifest["ports"]) + "\n")
    Path("build/model_vectors.hex").write_text("".join(lines))
    assert "PASS: 1024" in run_testbench(Path("build")).stdout


@pytest.mark.parametrize("target", CLOCKED_TARGETS)
def test_clock_enable_stalls_every_stage_but_not_reset(cli, target):
    latency, random = 3, Random(0)
    cli("compile", save_document(make_staircase(40, 5)), "--target", target, "--pipeline", latency, "--clock-enable")
    cycles = [(1, 0, 0), (0, 1, 1), *[(0, 1, 0)] * latency]
    cycles += [tuple(random.random() < probability for probability in (0.05, 0.6, 0.8)) for _ in range(400)]
    in_flight, lines = [None] * latency, []
    for reset, enable, valid in cycles:
        x, expected = random.randrange(41), in_flight[0]
        lines.append(f"{reset:d} {enable:d} {valid:d} {x:02x} {expected is not None:d} {expected or 0:x}\n")
        if reset or enable:
            in_flight = [None] * latency if reset else [*in_flight[1:], x % 5 if valid else None]
    Path("build/model_vectors.hex").write_text("".join(lines))
    assert f"PASS: {len(cycles)} cycles" in run_testbench(Path("build")).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "port"),
    [
        ("if (enable_i) begin", "begin", "valid_o"),
        ("if (rst_i) valid_q2", "if (rst_i && (enable_i || valid_q2 === 1'bx)) valid_q2", "valid_o"),
        ("assign margin_o = ", "assign margin_o = 1 | ", "margin_o"),
        ("assign scores_o = ", "assign scores_o = 1 | ", "scores_o"),
        ("assign saturated_o = ", "assign saturated_o = 0 & ", "saturated_o"),
    ],
)
def test_sim_checks_every_optional_port(cli, old, new, port):
    options = ["--raw-inputs", "--scores", "--margin", "--saturation-flag", "--clock-enable", "--pipeline", 2]
    cli("compile", save_document(make_voting_model()), *options)
    source = Path("build/model.v")
    source.write_text(source.read_text().replace(old, new))
    assert f": {port} is" in cli("sim", "build", status=1).err
    assert f": {port} is" in run_testbench(Path("build")).stdout


@pytest.mark.slow
def test_verilator_drives_every_port(cli):
    options = ["--raw-inputs", "--scores", "--margin", "--saturation-flag", "--interface", "axis"]
    cli("compile", save_document(make_voting_model()), *options, "--bus-width", 72, "--user-bits", 33)
    assert "in verilator" in cli("sim", "build", "--simulator", "verilator").out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target c --pipeline 2", "leave out --pipeline"),
        ("--target c --interface axis", "leave out --interface axis"),
        ("--target netlist --clock-enable", "leave out --clock-enable"),
        ("--target netlist --margin", "leave out --margin"),
        ("--pipeline 0 --interface axis", "needs registers"),
        ("--pipeline 0 --clock-enable", "needs registers"),
        ("--interface axis --clock-enable", "leave out --clock-enable"),
        ("--bus-width 32", "needs --interface axis"),
        ("--interface axis --bus-width 12", "multiple of 8"),
        ("--interface axis --bus-width 0", "multiple of 8"),
        ("--interface axis --user-bits 0", "from 1 to 64"),
        ("--saturation-flag", "needs --raw-inputs"),
        ("--margin", "single tree"),
        ("--target netlist --threshold-port", "leave out --threshold-port"),
        ("--name side_q", "cannot name a module"),
    ],
)
def test_incompatible_options_are_rejected(cli, options, cause):
    assert cause in cli("compile", save_document(make_staircase(3, 2)), *options.split(), status=2).err
    assert not Path("build").exists()
