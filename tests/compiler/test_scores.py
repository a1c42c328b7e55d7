"""Score ports and the threshold port, for every kind of classifier."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest

import tlc
from tests.helpers.builds import compile_verilog, edit_verilog
from tests.helpers.hardware import assert_lint_passes, read_manifest, run_testbench, run_tool
from tests.helpers.models import make_stump, save_document, save_rows
from tests.helpers.scored_models import FEATURES, KINDS, ROWS, make_model
from tlc.model.definition import OperatingPoint


def run_circuit(build, thresholds):
    """Return (class_o, score_o, scores_o) for each of `ROWS` under each threshold, from Icarus."""
    (build.path / "probe.v").write_text(f"""
        module probe; integer x, t; reg [5:0] row; reg [{build.manifest.core_port_widths["threshold_i"] - 1}:0] level;
        model dut(.x_i(row), .threshold_i(level));
        initial for (t = {thresholds.start}; t < {thresholds.stop}; t = t + 1) for (x = 0; x < 64; x = x + 1) begin
          row = x; level = t; #1 $display("%0d %0d %0d", dut.class_o, dut.score_o, dut.scores_o);
        end endmodule""")
    run_tool("iverilog", "-o", "probe.vvp", "probe.v", "model.v", cwd=build.path)
    return np.array(run_tool("vvp", "probe.vvp", cwd=build.path).split(), int).reshape(len(thresholds), 64, 3)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_threshold_port_compares_the_model_score(tmp_path, kind, positive):
    build = compile_verilog(make_model(kind, 2, positive), tmp_path, scores=True, threshold_port=True, pipeline=0)
    model, manifest = build.source_model, read_manifest(build.path)
    scoring, thresholds = manifest["scoring"], range(2 ** build.manifest.core_port_widths["threshold_i"])
    classes, words, fields = np.moveaxis(run_circuit(build, thresholds), 2, 0)
    assert len(np.unique(words)) > 2 and (words == build.predict_scores(ROWS)).all()
    assert ((classes == positive) == (words >= np.array(thresholds)[:, None])).all()
    assert [model.classes[index] for index in classes[scoring["threshold"]]] == list(model.predict(ROWS))
    scores = scoring["score_o"]["offset"] + scoring["score_o"]["step"] * words[0]
    assert scores == pytest.approx(model.decision_function(ROWS), abs=1 / 255 if kind == "tree" else 0)
    by_class = np.divmod(fields[0], 2 ** manifest["score_bits"])[::-1]
    assert scoring["scores_o"]["step"] * (by_class[positive] - by_class[1 - positive]) == pytest.approx(scores)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "positive"), list(zip(KINDS, [0, 1, 0, 1, 0], strict=True)))
def test_score_ports_are_proved(tmp_path, kind, positive):
    build = compile_verilog(make_model(kind, 2, positive), tmp_path, scores=True, threshold_port=True, pipeline=3)
    assert build.prove().proved
    assert_lint_passes(build.path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [(r"(is_positive = .*) >= ", r"\1 > "), ("assign score_o = ", "assign score_o = 1 | ")],
)
def test_edited_score_logic_fails_simulation_and_proof(tmp_path, pattern, replacement):
    build = compile_verilog(make_model("boosted"), tmp_path, scores=True, threshold_port=True, pipeline=2)
    edit_verilog(build, pattern, replacement)
    proof = build.prove()
    assert proof.status == "different"
    assert build.simulate().mismatch and build.simulate(proof.counterexample).mismatch


@pytest.mark.parametrize(
    "options",
    [
        {"target": "c"},
        {"target": "amaranth", "pipeline": 2},
        {"target": "vhdl", "feature_ports": True, "clock_enable": True},
        {"interface": "axis"},
        {"interface": "axi-lite"},
        pytest.param({"interface": "uart", "baud": 25_000_000}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_threshold_port_passes_its_testbench(tmp_path, options):
    path = save_document(make_model("tree", 2, 0), tmp_path / "model.json")
    build = tlc.compile(path, output=tmp_path / "build", scores=True, threshold_port=True, **options)
    assert "PASS" in run_testbench(build.path).stdout
    assert tlc.load_build(build.path).simulate(ROWS).passed


@pytest.mark.parametrize(("score_bits", "scale"), [(None, 255), (3, 7), (20, 2**20 - 1)])
def test_tree_scores_are_its_rounded_probabilities(tmp_path, score_bits, scale):
    build = compile_verilog(make_model("tree", 3), tmp_path, scores=True, score_bits=score_bits)
    entry = read_manifest(build.path)["scoring"]["scores_o"]
    scores = entry["offset"] + entry["step"] * tlc.load_build(build.path).predict_scores(ROWS)
    assert scores == pytest.approx(np.round(build.source_model.predict_proba(ROWS) * scale) / scale)
    assert build.manifest.fidelity.exact and build.simulate().passed


def test_tree_with_a_shifted_threshold_keeps_its_probabilities(tmp_path):
    document = make_model("tree")
    for leaf in document["trees"][0]["nodes"][7:]:
        leaf["class"] = "c1" if leaf["shares"]["c1"] > 0.3 else "c0"
    build = compile_verilog(document, tmp_path)
    scale = build.manifest.scoring.score_o
    scores = scale.offset + scale.step * build.predict_scores(ROWS)
    assert scores == pytest.approx(build.source_model.decision_function(ROWS), abs=1 / 255)
    assert ((scores < 0) & (build.predict(ROWS) == "c1")).any()


def test_rounded_leaf_stays_on_its_side_of_the_threshold(tmp_path):
    model = tlc.load(save_document(make_model("tree"), tmp_path / "model.json"))
    for point in (None, OperatingPoint(0)):
        build = compile_verilog(replace(model, operating_point=point), tmp_path, score_bits=2)
        is_positive = build.predict_scores(ROWS) >= build.manifest.scoring.threshold
        assert (is_positive == (model.predict(ROWS) == model.classes[build.manifest.scoring.positive])).all()


@pytest.mark.parametrize(("class_count", "columns"), [(2, ["score"]), (3, ["score_c0", "score_c1", "score_c2"])])
def test_predict_prints_the_scores_of_a_model_and_of_a_build(cli, class_count, columns):
    model = tlc.load(path := save_document(make_model("tree", class_count)))
    data, build = save_rows([{"a": a, "b": b} for a, b in ROWS]), tlc.compile(model)
    for source, expected in ((path, model.decision_function(ROWS)), ("build", build.predict_scores(ROWS))):
        header, *rows = csv.reader(io.StringIO(cli("predict", source, data, "--scores").out))
        assert header == ["class", *columns] and [row[0] for row in rows] == list(model.predict(ROWS))
        assert [list(map(float, row[1:])) for row in rows] == expected.reshape(64, -1).tolist()
        assert json.loads(cli("predict", source, data, "--scores", "--json").out)["scores"] == expected.tolist()


def test_imported_model_without_scores_gives_a_warning(cli):
    document = make_stump(FEATURES, {"a": 1}, -3) | {"origin": {"estimator": "LinearSVC"}}
    assert "each class scores 0 or 1" in cli("compile", save_document(document), "--scores").err


def test_threshold_port_needs_two_classes(cli):
    error = cli("compile", save_document(make_model("tree", 3)), "--threshold-port", status=2).err
    assert "--threshold-port needs two classes" in error


def test_edited_threshold_in_manifest_is_rejected(tmp_path):
    build = compile_verilog(make_model("boosted"), tmp_path, threshold_port=True)
    manifest = read_manifest(build.path)
    manifest["scoring"]["threshold"] += 1
    (build.path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(tlc.TlcError, match="compile again"):
        tlc.load_build(build.path)
