"""The flags, `--json` keys and Python names of release 0.1.0. These tables may grow, and never lose an entry.

The keys of `tlc demo`, `tlc explore` and `tlc shrink` are checked in those commands' own tests, since they are slow.
"""

import json
import re
import subprocess
import sys
from inspect import Parameter, signature
from pathlib import Path

import numpy as np
import pytest
import xgboost

import tlc
from tests.helpers.json_keys import assert_has_keys
from tests.helpers.models import make_integer_feature, make_staircase, make_stump, save_document, save_rows
from tlc.prove.proof import prove

pytestmark = pytest.mark.slow

FLAGS = {
    "": "--version",
    "demo": "-o --output",
    "train": "--label --categorical --ignore --class-weight -o --output --seed --max-luts --family --raw-inputs "
    "--input-format --method --heuristics --no-whiten --components --tolerance --max-depth --no-prune --encoding",
    "import": "-o --output --data --label --range --classes --trust-pickle --encoding",
    "refine": "-o --output --validation --label --class-weight --all-weights --seed --encoding",
    "shrink": "--max-luts -o --output --test --label --family --seed --encoding",
    "explore": "--label --categorical --ignore --class-weight -o --output --budgets --min-accuracy --family --seed "
    "--jobs --scheduler --encoding",
    "show": "--exact",
    "predict": "--encoding",
    "compile": "--target -o --output --name --pipeline --clock --family --data --max-disagreement --weight-bits "
    "--input-bits --score-bits --raw-inputs --input-format --clock-enable --scores --margin --saturation-flag "
    "--interface --bus-width --user-bits --encoding",
    "sim": "--simulator --label --post-synth --family --encoding",
    "prove": "--max-seconds",
    "synth": "--family --device --seed --area-only",
    "report": "-o --output --label --simulator --family --no-area --encoding",
}

AREA_KEYS = "{family,luts,lut_cells,carry_cells,flip_flops,device,fits,fmax_mhz}"
SIMULATION_KEYS = (
    "simulator cycles latency generated_rows data_rows disagreements labelled_rows circuit_right software_right "
    "coverage mismatch passed agreement accuracy software_accuracy"
)
PROOF_KEYS = "status reason inner_signals counterexample cycles codes"
JSON_KEYS = {
    "train rows.csv -o trained.json": "model rows features classes units weights tables training_accuracy "
    "validation_accuracy luts",
    "import booster.json -o imported.json": "model estimator columns label trees units classes inputs.float32 oblique "
    "near_tie",
    "refine model.json rows.csv": "model kept accuracy_before accuracy_after",
    "show model.json": "summary classes base_votes codes trees.{if,true,false,class} units tables",
    "show scores.json": "trees.votes",
    "show luts.json": "units.* tables.*.{if,votes}",
    "predict model.json rows.csv": "classes rows {clamped,unseen,empty}.{rows,columns}",
    "compile model.json": "output target top files latency input_bits.x weight_bits exact disagreement basis "
    "max_disagreement",
    "sim build": f"{SIMULATION_KEYS} coverage.{{leaves,reached,unreachable}}",
    "sim build rows.csv": SIMULATION_KEYS + " adjusted.rows adjusted.{clamped,unseen,empty}.{rows,columns}",
    "prove build": f"{PROOF_KEYS} proved",
    "synth build": f"{AREA_KEYS} latency",
    "report build rows.csv": "output simulator rows disagreements accuracy disagreement_by_bits area.family "
    f"area.whole.{AREA_KEYS} area.layers.*.{AREA_KEYS}",
}
MISMATCH_KEYS = "mismatch.{row,generated,cycle,fault,codes,unit,vcd,vcd_first_cycle,units_seen}"

# For each callable, its positional parameters in order, and then its keyword-only parameters.
PARAMETERS = {
    "compile": (
        "model target output",
        "name pipeline clock_mhz family data max_disagreement weight_bits input_bits score_bits raw_inputs "
        "input_format clock_enable scores margin saturation_flag interface bus_width user_bits",
    ),
    "from_estimator": ("fitted data", "ranges classes"),
    "load": ("path", ""),
    "TLUTreeClassifier": (
        "",
        "method heuristics whiten components tolerance prune max_depth max_luts family raw_inputs input_format "
        "categorical class_weight random_state",
    ),
}
ESTIMATOR_ATTRIBUTES = "model_ classes_ n_units_ validation_accuracy_ luts_ predict predict_proba"

ROWS = np.arange(8).repeat(10)[:, None]
LABELS = ROWS[:, 0] // 4


def assert_has_parameters(function, positional_names, keyword_names=""):
    parameters = signature(function).parameters
    positional = [name for name, parameter in parameters.items() if parameter.kind == Parameter.POSITIONAL_OR_KEYWORD]
    assert positional[: len(positional_names.split())] == positional_names.split()
    assert set(keyword_names.split()) <= set(parameters)


@pytest.fixture
def input_files(cli):
    """Writes the files that the commands of JSON_KEYS read."""
    save_document(make_stump([make_integer_feature("x", 0, 7)], {"x": 1}, -3))
    save_rows([{"x": x, "class": "yes" if x > 3 else "no"} for x in ROWS[:, 0]])
    document = make_staircase(1, 2)
    save_document(document | {"trees": [{"nodes": [{"votes": {"c0": 1}}]}]}, "scores.json")
    table = {"inputs": [0], "cells": "2", "votes": {"c1": 2}}
    save_document(document | {"units": [{"weights": {"x": 1}, "bias": 0}], "tables": [table]}, "luts.json")
    xgboost.XGBClassifier(n_estimators=1, n_jobs=1).fit(ROWS, LABELS).save_model("booster.json")
    cli("compile", "model.json")


@pytest.mark.parametrize("command", FLAGS)
def test_help_lists_released_flags(command):
    argv = [sys.executable, "-m", "tlc", *command.split(), "--help"]
    help_text = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    declarations = re.sub(r"(?m)^.*\btlc [a-z]+ .*$", "", help_text)  # a flag in an example does not count
    expected = {"-h", "--help", *FLAGS[command].split()} | ({"--json"} if command else set())
    assert expected <= set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", declarations))


@pytest.mark.parametrize("command", JSON_KEYS)
def test_json_has_released_keys(cli, input_files, command):
    assert_has_keys(json.loads(cli(*command.split(), "--json").out), JSON_KEYS[command])


def test_mismatch_json_has_released_keys(cli, input_files):
    verilog = Path("build/model.v")
    verilog.write_text(verilog.read_text().replace("assign class_o = ", "assign class_o = 1'b1 ^ "))
    assert_has_keys(json.loads(cli("sim", "build", "--json", status=1).out), f"{SIMULATION_KEYS} {MISMATCH_KEYS}")


@pytest.mark.parametrize("name", PARAMETERS)
def test_python_callables_have_released_parameters(name):
    assert_has_parameters(getattr(tlc, name), *PARAMETERS[name])


def test_estimator_has_released_attributes():
    estimator = tlc.TLUTreeClassifier().fit(ROWS, LABELS)
    assert not [name for name in ESTIMATOR_ATTRIBUTES.split() if not hasattr(estimator, name)]
    assert isinstance(estimator.model_, tlc.Model)


def test_model_has_released_methods(input_files):
    model = tlc.load("model.json")
    assert isinstance(model, tlc.Model)
    assert model.predict(data=[[0], [7]]).tolist() == ["no", "yes"]
    assert "<iframe" in model._repr_html_()
    model.save(path="copy.json")
    assert tlc.load("copy.json").predict({"x": [7]}).tolist() == ["yes"]


def test_network_has_released_attributes(input_files):
    network = tlc.load("model.json").to_network()
    signals = network.inputs([[7]])
    for weights, biases in zip(network.weights, network.biases, strict=True):
        signals = signals @ weights + biases > 0
    assert list(network.classes) == ["no", "yes"]
    assert signals.tolist() == network.outputs([[7]]).tolist() == [[False, True]]
    assert network.for_class(label="yes").outputs([[7]]).tolist() == [[True]]


def test_prove_takes_the_result_of_compile(input_files):
    assert_has_parameters(prove, "build max_seconds")
    result = prove(tlc.compile("model.json", "verilog", "rtl"))
    assert result.status == "proved"
    assert not [name for name in PROOF_KEYS.split() if not hasattr(result, name)]


def test_bad_input_raises_tlc_error_and_value_error(input_files):
    with pytest.raises(tlc.TlcError) as caught:
        tlc.load("rows.csv")
    assert isinstance(caught.value, ValueError)
