"""Random models and options: every target equals the reference."""

from random import Random

import pytest

import tlc
from tests.helpers import reference
from tests.helpers.hardware import (
    CLOCKED_TARGETS,
    RUNNERS,
    assert_lint_passes,
    count_input_bits,
    read_manifest,
    run_testbench,
    run_words,
)
from tests.helpers.models import make_random_model, make_random_row, save_document
from tlc.compiler.directory import open_build
from tlc.simulation.check import simulate_build

pytestmark = pytest.mark.slow


def to_columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def draw_precision(random):
    return random.choice(
        [
            {},
            {},
            {},
            {"max_disagreement": random.choice([0.05, 0.0005])},
            {"weight_bits": random.randint(2, 9)},
            {"input_bits": random.randint(1, 9)},
            {"score_bits": random.randint(4, 12)},
            {"weight_bits": random.randint(2, 20), "input_bits": random.randint(1, 20)},
        ]
    )


@pytest.mark.filterwarnings("ignore:.* rows? had")
@pytest.mark.parametrize("seed", range(60))
def test_every_target_equals_the_reference(seed, tmp_path):
    random = Random(seed)
    model = make_random_model(random)
    path = save_document(model, tmp_path / "model.json")
    rows = [make_random_row(random, model) for _ in range(100)]
    software = [reference.classify_row(reference.read_json(path), row) for row in rows]
    assert tlc.load(path).predict(to_columns(rows)).tolist() == [model["classes"][index] for index in software]

    precision = draw_precision(random)
    for target in RUNNERS:
        build = tmp_path / target
        pipeline = random.choice([0, "auto", 1, 2, 3, 9]) if target in CLOCKED_TARGETS else 0
        tlc.compile(path, target, build, pipeline=pipeline, family=("xc7", "ecp5")[seed % 2], **precision)
        manifest, quantised = read_manifest(build), reference.read_json(build / "tlc-quantised.json")
        assert pipeline in ("auto", manifest["latency"])
        words = [reference.encode_row(manifest, row) for row in rows]
        words += [random.getrandbits(count_input_bits(manifest)) for _ in range(60)] + [
            0,
            2 ** count_input_bits(manifest) - 1,
        ]
        expected = [reference.classify_word(quantised, manifest, word) for word in words]
        assert run_words(build, words) == expected
        parse_predictions = tlc.load_build(build).model.predict(to_columns(rows)).tolist()
        assert parse_predictions == [model["classes"][index] for index in expected[: len(rows)]]
        if manifest["fidelity"]["exact"]:
            assert expected[: len(rows)] == software
    assert_lint_passes(tmp_path / "verilog")
    assert "PASS" in run_testbench(tmp_path / "verilog").stdout
    result = simulate_build(open_build(tmp_path / "verilog"))
    assert result.mismatch is None
    assert result.coverage.reached + result.coverage.unreachable <= result.coverage.leaves


@pytest.mark.filterwarnings("ignore:.* rows? had")
@pytest.mark.parametrize("seed", range(100, 140))
def test_default_bits_keep_the_bound_on_rows_like_the_given_ones(seed, tmp_path):
    random = Random(seed)
    model = make_random_model(random)
    path = save_document(model, tmp_path / "model.json")
    given, unseen = (to_columns([make_random_row(random, model) for _ in range(3000)]) for _ in range(2))
    build = tlc.compile(path, "netlist", tmp_path / "build", data=given)
    measured = (build.model.predict(given) != build.source_model.predict(given)).mean()
    assert build.manifest.fidelity.disagreement == pytest.approx(measured, rel=1e-3)
    assert measured <= 0.001
    assert (build.model.predict(unseen) != build.source_model.predict(unseen)).mean() <= 0.001


@pytest.mark.parametrize("seed", range(200, 230))
def test_saved_model_reads_back_the_same(seed, tmp_path):
    model = tlc.load(save_document(make_random_model(Random(seed)), tmp_path / "first.json"))
    model.save(tmp_path / "second.json")
    assert tlc.load(tmp_path / "second.json") == model
