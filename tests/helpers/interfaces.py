"""A small model for testing wrappers, and the runner of the cocotb tests."""

import json
from pathlib import Path

from cocotb_tools.runner import get_runner

import tlc
from tests.helpers.hardware import read_manifest
from tests.helpers.models import make_document, make_integer_feature, save_document


def make_three_byte_model():
    """Each byte of a row decides one bit of the class, so a misplaced byte changes the result."""
    branches = [
        {"weights": {name: 1}, "bias": -126, "false": 2 * index + 1, "true": 2 * index + 2}
        for index, name in enumerate("abbcccc")
    ]
    features = [make_integer_feature(name, 0, 255) for name in "abc"]
    return make_document(features, branches + [{"class": index} for index in range(8)], list(range(8)))


def compute_class(row):
    return 4 * (row[0] > 126) + 2 * (row[1] > 126) + (row[2] > 126)


def compile_wrapper(directory, interface, target="verilog", **options):
    """Returns the build directory."""
    path = save_document(make_three_byte_model(), Path(directory, "model.json"))
    return tlc.compile(path, target, Path(directory, "build"), interface=interface, **{"pipeline": 3} | options).path


def run_cocotb(build, test_name, **job):
    """Runs a test of `cocotb_tests` on a Verilog or VHDL build, and returns its result."""
    manifest, build = read_manifest(build), build.resolve()
    job_file, result_file = build / "job.json", build / "result.json"
    job_file.write_text(json.dumps(job))
    result_file.unlink(missing_ok=True)
    runner, options = (get_runner("ghdl"), ["--std=08"]) if manifest["target"] == "vhdl" else (get_runner("icarus"), [])
    sources = [build / name for name in manifest["sources"]]
    runner.build(sources=sources, hdl_toplevel=manifest["top"], build_dir=build / "cocotb", build_args=options)
    environment = {"JOB_FILE": str(job_file), "RESULT_FILE": str(result_file)}
    runner.test(
        "tests.helpers.cocotb_tests", manifest["top"], testcase=test_name, test_args=options, extra_env=environment
    )
    return json.loads(result_file.read_text())


def replace_in_file(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
