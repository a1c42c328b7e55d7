"""Replays a mismatch with a waveform, and finds the first unit whose output is wrong."""

from pathlib import Path
from typing import NamedTuple

from vcd.reader import TokenKind, tokenize

from tlc.hardware.interfaces.stimulus import Stimulus
from tlc.model.definition import Branch, ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.simulation.in_process import GateSimulator
from tlc.simulation.simulator import VCD_FILE, Simulator
from tlc.simulation.testbench import build_stimulus
from tlc.support.arrays import Ints
from tlc.support.files import write_files
from tlc.support.identifiers import format_unit_signal


class Diagnosis(NamedTuple):
    unit: int | None  # the first with a wrong output
    has_unit_values: bool  # whether the simulator exposes the units
    vcd_path: Path | None
    first_step: int | None  # of the waveform; None if it is of a separate run of the row


def diagnose_mismatch(simulator: Simulator, stimulus: Stimulus, step: int, patterns: Ints) -> Diagnosis:
    """The replay ends by holding the row on the core's inputs, so the last value of each unit is for that row."""
    build, evaluator, row = simulator.build, ModelEvaluator(simulator.build.model), patterns[stimulus.row[step], None]
    replay, first_step = simulator.interface.build_replay(stimulus, step, build_stimulus(build, evaluator, row))
    vcd_path, values = None, {}
    if isinstance(simulator, GateSimulator):
        simulator.run_stimulus(replay)
        values = {name: str(int(bits[-1])) for name, bits in simulator.gate_values.items()}
    elif simulator.supports_vcd:
        with build.open_work_directory() as directory:
            type(simulator)(build, directory, write_vcd=True).run_stimulus(replay)
            values, vcd_path = _read_final_bits(directory / VCD_FILE), build.get_log_path("mismatch.vcd")
            write_files({vcd_path: (directory / VCD_FILE).read_text()})
    matrix = evaluator.build_term_matrix(build.input_layout.decode_inputs(row))
    wrong_units = (
        unit
        for unit in range(len(build.model.units))
        if values.get(format_unit_signal(unit)) not in (None, str(int(evaluator.evaluate_unit(unit, matrix)[0])))
    )
    return Diagnosis(next(wrong_units, None), bool(values), vcd_path, first_step)


def format_unit_location(model: ModelDefinition, unit: int) -> str:
    """The unit's signal name, with the first tree node that uses it."""
    for tree_index, tree in enumerate(model.trees):
        for node_index, node in enumerate(tree.nodes):
            if isinstance(node, Branch) and node.unit == unit:
                tree_text = f" of tree {tree_index}" if len(model.trees) > 1 else ""
                return f"{format_unit_signal(unit)} (node {node_index}{tree_text})"
    return format_unit_signal(unit)


def _read_final_bits(vcd_path: Path) -> dict[str, str]:
    """The last value of each one-bit signal, by name."""
    id_codes, values = {}, {}
    with vcd_path.open("rb") as file:
        for token in tokenize(file):
            if token.kind is TokenKind.VAR and token.var.size == 1:
                id_codes[token.var.reference] = token.var.id_code
            elif token.kind is TokenKind.CHANGE_SCALAR:
                values[token.scalar_change.id_code] = token.scalar_change.value
    return {name: values[id_code] for name, id_code in id_codes.items() if id_code in values}
