"""Reloadable builds: their circuit, `tlc update`, and loads over both buses."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import pytest

import tlc
from tests.helpers.boards import ErrorInjector, open_proxy
from tests.helpers.hardware import assert_lint_passes, run_tool
from tests.helpers.interfaces import make_three_byte_model, replace_in_file, run_cocotb
from tests.helpers.networks import make_lut_network
from tlc.boards.driver import BoardDriver
from tlc.boards.link import open_link
from tlc.hardware.interfaces.axi_lite import OKAY, SLVERR
from tlc.support.errors import InputError, ToolError
from tlc.synthesis.flow import synthesise_build

ROWS = np.array(list(product(range(16), repeat=2)), float)
UART = {"interface": "uart", "clock_mhz": 8}
AXI_LITE = {"interface": "axi-lite"}


def make_network(class_count=2):
    return make_lut_network(Random(0), 2, [6], class_count, [1, 2], fan_in=4)


def change_contents(model):
    random = Random(1)
    tables = tuple(replace(table, init=random.getrandbits(len(table.entries))) for table in model.tables)
    return replace(model, tables=tables, base_votes={1: 2} if len(model.classes) == 2 else {})


def compile_reloadable(directory, model=None, **options):
    return tlc.compile(model or make_network(), output=directory, reloadable=True, **options)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize(("class_count", "options"), [(2, UART), (3, AXI_LITE)])
def test_updated_build_passes_lint_simulation_and_proof(tmp_path, class_count, options):
    model = make_network(class_count)
    build = tlc.update(compile_reloadable(tmp_path, model, **options), new := change_contents(model))
    assert (build.predict(ROWS) == new.predict(ROWS)).all()
    assert_lint_passes(tmp_path)
    assert build.simulate().passed
    proof = tlc.load_build(tmp_path).prove()
    assert proof.proved and "the loader and the LUT memories" in proof.not_covered


@pytest.mark.parametrize("options", [UART, AXI_LITE])
def test_update_gives_the_files_of_a_fresh_compilation_and_keeps_the_core(tmp_path, options):
    old = make_network()
    constant_tables = tuple(replace(table, init=0) for table in old.tables)
    before = read_files(compile_reloadable(tmp_path / "a", replace(old, tables=constant_tables), **options).path)
    after = read_files(tlc.update(tmp_path / "a", change_contents(old)).path)
    fresh = read_files(compile_reloadable(tmp_path / "b", change_contents(old), **options).path)
    assert json.loads(after.pop("manifest.json"))["build_id"] == json.loads(fresh.pop("manifest.json"))["build_id"]
    assert after == fresh
    assert after["model_core.v"] == before["model_core.v"] and after["model_image.bin"] != before["model_image.bin"]


@pytest.mark.parametrize(
    ("change_model", "message"),
    [
        (lambda m: replace(m, tables=(replace(m.tables[0], inputs=(0, 1, 2, 3)), *m.tables[1:])), "tables[0] differs"),
        (lambda m: replace(m, tables=(*m.tables[:-1], replace(m.tables[-1], votes={0: 1}))), "tables[11] differs"),
        (lambda m: replace(m, tables=m.tables[:-1]), "the number of tables is 11, not 12"),
        (lambda m: replace(m, features=(replace(m.features[0], high=9), m.features[1])), "features[0] ('x0') differs"),
        (lambda m: replace(m, classes=(0, 2, 1)), "classes[1] differs"),
        (lambda m: replace(m, base_votes={2: 1}), "base_votes differs"),
    ],
)
def test_update_refuses_another_structure_and_changes_nothing(cli, change_model, message):
    before = read_files(compile_reloadable("build", model := make_network(3), **AXI_LITE).path)
    change_model(model).save("new.json")
    assert message in cli("update", "build", "new.json", status=2).err
    assert read_files(Path("build")) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compile net.json --reloadable", "--reloadable needs --interface"),
        ("compile net.json --reloadable --interface axis", "--reloadable needs --interface"),
        ("compile net.json --reloadable --interface uart --target vhdl", "--reloadable needs --target"),
        ("compile net.json --reloadable --interface uart --scores", "cannot be combined with --scores"),
        ("compile tree.json --reloadable --interface uart", "needs a LUT network"),
        ("update fixed net.json", "has a fixed model"),
        ("sim reloadable --post-synth", "--post-synth does not support"),
    ],
)
def test_unsupported_combination_is_refused(cli, arguments, message):
    make_network().save("net.json")
    Path("tree.json").write_text(json.dumps(make_three_byte_model()))
    cli("compile", "net.json", "-o", "fixed")
    compile_reloadable("reloadable", **AXI_LITE)
    assert message in cli(*arguments.split(), status=2).err


@pytest.mark.slow
def test_proof_and_simulation_detect_edits(tmp_path):
    build = compile_reloadable(tmp_path, **AXI_LITE)
    replace_in_file(tmp_path / "model.v", "load_address_q + 4'd1", "load_address_q + 4'd3")
    assert not build.simulate().passed
    replace_in_file(tmp_path / "model_core.v", "= table0_entry;", "= ~table0_entry;")
    assert build.prove().status == "different"
    (tmp_path / "model_image.bin").write_bytes(b"")
    assert "model_image.bin" in build.prove().reason


@pytest.mark.slow
def test_axi_lite_load_replaces_the_model_unless_interrupted_or_corrupt(tmp_path):
    old = make_network()
    new, rows = change_contents(old), ROWS[::13]
    build = compile_reloadable(tmp_path / "old", old, **AXI_LITE)
    image = compile_reloadable(tmp_path / "new", new, **AXI_LITE).manifest.interface.core.image
    foreign_image = compile_reloadable(tmp_path / "other", replace(new, classes=("a", "b")), **AXI_LITE)
    offsets = {register.name: register.offset for register in build.manifest.axi_lite.registers}
    groups, expected = [], []

    def add_access(register, argument, response=OKAY, value=None):
        groups.append([[offsets[register], argument]])
        expected.append([[response, value]])

    def add_load(data, status):
        add_access("control", [2])
        for start in range(0, len(data), 4):
            add_access("image", list(data[start : start + 4].ljust(4, b"\0")))
        add_access("status", 4, value=status)

    def add_rows(model):
        for (low, high), label in zip(rows.astype(int).tolist(), model.predict(rows).tolist(), strict=True):
            add_access("x_i", [low | high << 4])
            add_access("control", [1])
            add_access("class_o", 4, value=label)

    assert (old.predict(rows) != new.predict(rows)).any()
    add_rows(old)
    for data in (image[:-4], bytes([image[0] ^ 1]) + image[1:], foreign_image.manifest.interface.core.image):
        add_load(data, status=2)
        add_access("control", [1], SLVERR)
    add_load(image, status=0)
    add_access("model_sha256", 32, value=int.from_bytes(image[-36:-4], "little"))
    add_rows(new)
    assert run_cocotb(build.path, "access_registers", groups=groups) == expected
    run_tool("cc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", "-xc", "model_registers.h", cwd=build.path)


@pytest.mark.slow
def test_emulator_answers_with_the_last_complete_load(cli):
    old = make_network()
    (new := change_contents(old)).save("new.json")
    build, other = compile_reloadable("build", **UART), compile_reloadable("other", make_network(3), **UART)
    assert (old.predict(ROWS) != new.predict(ROWS)).any()
    with build.emulate() as port:
        assert (build.predict(ROWS, port=port) == old.predict(ROWS)).all()
        with pytest.raises(InputError, match="runs another build"):
            tlc.update(other, make_network(3), port=port)
        with pytest.raises(InputError, match=r"another model.*tlc update"):
            tlc.update("build", "new.json").predict(ROWS, port=port)
        assert json.loads(cli("update", "build", "new.json", "--port", port, "--json").out)["port"] == port
        build = tlc.load_build("build")
        assert (build.predict(ROWS, port=port) == new.predict(ROWS)).all()

        uart = build.manifest.wrapper
        corrupt_image = bytes([uart.core.image[0] ^ 1]) + uart.core.image[1:]
        for requests in (uart.create_load_requests(uart.core.image)[:2], uart.create_load_requests(corrupt_image)):
            with open_link(port, uart.entry.baud, 5) as link:
                link.exchange_frames(requests, uart.entry.reply_length)
                link.timeout = 0.3
                with pytest.raises(ToolError, match="timeout"):
                    BoardDriver(build, link).evaluate_rows(ROWS[:1])
            with pytest.raises(InputError, match="interrupted or corrupt"):
                build.predict(ROWS, port=port)

        injector = ErrorInjector(0.02, 0)
        with open_proxy(port, injector, ErrorInjector(0.02, 1)) as noisy_port:
            build = tlc.update("build", old, port=noisy_port)
        assert injector.counts and (build.predict(ROWS, port=port) == old.predict(ROWS)).all()


@pytest.mark.slow
def test_area_counts_two_sites_for_each_lut_ram(tmp_path):
    model = make_lut_network(Random(0), 2, [6], 2, [1])
    core = compile_reloadable(tmp_path, model, **UART).select_streaming_top()
    area = synthesise_build(core, "xc7")
    assert area.luts == area.lut_cells + 2 * len(model.tables)
