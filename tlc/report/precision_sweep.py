"""Measures disagreement against bit width, by quantising the source model at each width."""

from tlc.model.definition import ModelDefinition
from tlc.quantisation.precision import Precision
from tlc.quantisation.quantiser import quantise_model
from tlc.support.arrays import Floats
from tlc.support.limits import MAX_EXPLICIT_BITS
from tlc.support.progress import show_progress

WIDTHS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16)
LARGE_MODEL_WIDTHS = (2, 4, 6, 8, 12)
LARGE_MODEL_SIZE = 10_000  # weights plus nodes; at this size, each width takes about a second

Curves = dict[str, dict[int, float]]  # by option and then by width: the fraction of rows whose class changes


def sweep_precision(source: ModelDefinition, rows: Floats) -> Curves:
    """A curve ends at the width that gives the full-precision model. An option with no disagreement has no curve."""
    if source.sum_unit is not None:  # a weighted sum is never rounded
        return {}
    size = source.weight_count + source.node_count
    unsigned, signed = (WIDTHS, WIDTHS[1:]) if size < LARGE_MODEL_SIZE else (LARGE_MODEL_WIDTHS, LARGE_MODEL_WIDTHS)
    options = {
        "input_bits": unsigned,
        "weight_bits": signed,
        "score_bits": signed if source.head.aggregation == "score_sum" and not source.value_output else (),
    }
    curves: Curves = {}
    full_precision = quantise_model(source, Precision(weight_bits=MAX_EXPLICIT_BITS), rows).model
    with show_progress("Sweeping bit widths", unit=" models") as progress:
        for option, widths in options.items():
            curve = {}
            for bits in widths:
                quantised = quantise_model(source, Precision(**{option: bits}), rows)
                progress.update()
                curve[bits] = quantised.disagreement
                if quantised.model == full_precision:
                    break
            if any(curve.values()):
                curves[option] = curve
    return curves
