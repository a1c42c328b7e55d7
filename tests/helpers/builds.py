"""Compiles builds for tests, with random options or with edits to their Verilog."""

import re

import tlc
from tests.helpers.hardware import CLOCKED_TARGETS
from tests.helpers.models import save_document
from tlc.compiler.directory import open_build


def make_random_options(random, model, target):
    options = {"raw_inputs": random.random() < 0.6, "input_bits": random.choice([3, 9, None])}
    if target == "netlist":
        return options
    options["saturation_flag"] = options["raw_inputs"] and random.random() < 0.7
    if len(model["classes"]) > 1 and (len(model["trees"]) > 1 or "tables" in model):
        options["margin"] = random.random() < 0.7
    options["scores"] = len(model["classes"]) > 1 and random.random() < 0.6
    options["threshold_port"] = len(model["classes"]) == 2 and random.random() < 0.6
    if target in CLOCKED_TARGETS:
        stream = {"interface": "axis", "user_bits": random.choice([None, 3, 64])}
        beats = stream | {"bus_width": random.choice([8, 24, 72])}
        clocked = random.choice([None, {"clock_enable": True}, stream, beats, beats])
        options |= (clocked or {}) | {"pipeline": random.choice([1, 2, 5] + [0] * (not clocked))}
    return options


def compile_verilog(model, directory, **options):
    source = save_document(model, directory / "model.json") if isinstance(model, dict) else model
    return tlc.compile(source, "verilog", directory / "build", name="model", **options)


def edit_verilog(build, pattern, replacement, name="model.v", count=1):
    path = build.path / name
    text, changes = re.subn(pattern, replacement, path.read_text(), count=count)
    assert changes
    path.write_text(text)
    return open_build(build.path)


def replace_module_body(build, body):
    return edit_verilog(build, r"(?s)\n\);\n.*endmodule", lambda _: f"\n);\n{body}\nendmodule")
