"""The values on the core's data ports for each row: its inputs, and the outputs that the quantised model gives."""

import numpy as np

from tlc.compiler.directory import BuildDirectory
from tlc.hardware.interfaces.signals import Signals, pack_bits, pack_values, pack_wide_values, unpack_bits
from tlc.model.evaluator import ModelEvaluator
from tlc.model.fixed_point import RawInputLayout
from tlc.model.values import ValueEncoding
from tlc.support.arrays import Ints


def compute_core_inputs(build: BuildDirectory, patterns: Ints, thresholds: Ints | None = None) -> Signals:
    """`patterns` are rows as `build.input_layout` encodes them. `thresholds` replace the model's own threshold."""
    core, rows = build.manifest.interface.core, build.input_layout.pack_codes(patterns)
    inputs = {port.name: pack_wide_values([port.default or 0] * len(rows), port) for port in core.parameter_inputs}
    if thresholds is not None:
        inputs["threshold_i"] = pack_values(thresholds)
    row_bits = unpack_bits(rows, core.row_bits)
    return {
        port.name: pack_bits([row_bits[:, port.row_lsb :][:, : port.bits]]) for port in build.manifest.row_ports
    } | inputs


def compute_expected_outputs(
    build: BuildDirectory, evaluator: ModelEvaluator, patterns: Ints, thresholds: Ints | None = None
) -> Signals:
    """`evaluator` is that of the quantised model."""
    manifest, layout, ports = build.manifest, build.input_layout, build.manifest.core_port_widths
    predictions = evaluator.classify_inputs(layout.decode_inputs(patterns))
    if manifest.output:
        encoding = ValueEncoding.from_model(build.model)
        predictions = encoding.to_patterns(encoding.encode_scores(predictions))
    outputs = {manifest.prediction_port: pack_values(predictions)}
    if "saturated_o" in ports and isinstance(layout, RawInputLayout):
        outputs["saturated_o"] = pack_values(layout.find_saturated_rows(patterns))
    if ports.keys() & {"margin_o", "scores_o", "score_o"} or thresholds is not None:
        votes = build.scores.compute_votes(layout.decode_inputs(patterns))
        if binary := build.scores.binary:
            words = binary.convert_votes(votes)
            if "score_o" in ports:
                outputs["score_o"] = pack_values(words)
            if thresholds is not None:
                outputs["class_o"] = pack_values((words >= thresholds) == binary.positive)
        if "margin_o" in ports:
            outputs["margin_o"] = pack_values(np.diff(np.sort(votes)[:, -2:]))
        if manifest.score_bits:
            scores = (pack_values(column - manifest.score_offset) for column in votes.T)
            outputs["scores_o"] = pack_bits(unpack_bits(score, manifest.score_bits) for score in scores)
    return outputs
