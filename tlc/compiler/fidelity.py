"""Measures a build's disagreement with its source model, including the rounding to raw input words."""

import math
from collections.abc import Mapping

import numpy as np
from msgspec import structs

from tlc.compiler.manifest import Fidelity
from tlc.compiler.values import bound_word_error
from tlc.model.definition import ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import NumberFeature, Term
from tlc.model.fixed_point import RawInputField, RawInputLayout, covers_range, saturates_training_values
from tlc.model.floats import get_encoding
from tlc.model.input_layout import InputLayout
from tlc.model.margins import compute_sum_scale
from tlc.model.value_rounding import RoundedModel
from tlc.model.values import ValueEncoding, compute_score_range
from tlc.quantisation.precision import Precision
from tlc.quantisation.quantiser import QuantisationResult
from tlc.quantisation.rounding import DISAGREEMENT_PER_SIGMA, SAFETY_FACTOR
from tlc.quantisation.uniform_rows import sample_uniform_rows
from tlc.quantisation.word_thresholds import find_word_valued_floats
from tlc.support.arrays import Floats
from tlc.support.errors import InputError
from tlc.support.word_format import FixedPointFormat

MAX_WORD_DISAGREEMENT = 0.05  # input words that change more decisions than this are refused
MINOR_VALUE_CHANGE = 0.01  # of a regressor's range; a smaller change does not count toward that limit


def measure_fidelity(
    source: RoundedModel, quantised: QuantisationResult, layout: InputLayout, precision: Precision, data: Floats | None
) -> Fidelity:
    """As `_measure_disagreement`. A regressor's value may also differ by its rounding, and by that of its inputs."""
    tolerance, word_error = bound_word_error(model := quantised.model, layout), 0.0
    if tolerance and (output := model.value_output):
        if (fraction := tolerance / int(np.ptp(compute_score_range(model)))) > MAX_WORD_DISAGREEMENT:
            raise InputError(
                f"the input words are too coarse for this model: rounding to them can change the value by "
                f"{fraction:.1%} of its range, and the limit is {MAX_WORD_DISAGREEMENT:.0%}; "
                "give a finer `input_format`"
            )
        word_error = tolerance * output.step + (ValueEncoding.from_model(model).step if output.format else 0)
    fidelity = _measure_disagreement(source.model, quantised, layout, precision, data, tolerance)
    error = source.max_error + word_error
    return structs.replace(fidelity, exact=fidelity.exact and not error, max_value_error=error)


def _measure_disagreement(
    source: ModelDefinition,
    quantised: QuantisationResult,
    layout: InputLayout,
    precision: Precision,
    data: Floats | None,
    tolerance: int,
) -> Fidelity:
    """Without `data`, it is estimated from the margins and from uniform rows. Scores within `tolerance` agree.

    Raises `InputError` if the input words change more than `MAX_WORD_DISAGREEMENT` of the decisions.
    """
    fields, input_bits = layout.raw_fields if isinstance(layout, RawInputLayout) else {}, quantised.input_bits_with_data
    floats = {index: field.format for index, field in fields.items() if get_encoding(source.features[index])}
    if data is None:
        lossy_floats = floats.keys() - find_word_valued_floats(source) if floats else set()
    else:
        lossy_floats = {index for index, word in floats.items() if not _holds_values(word, data[:, index])}
    can_saturate = any(
        saturates_training_values(field.format, source.features[index])
        or (data is not None and not covers_range(field.format, source.features[index]))
        for index, field in fields.items()
    )
    if not can_saturate and not lossy_floats and all(field.is_lossless for field in fields.values()):
        disagreement = _round_fraction(quantised.disagreement)
        return Fidelity(quantised.is_exact, disagreement, quantised.basis, quantised.disagreement_bound, input_bits)
    rows, evaluator = (
        _sample_representable_rows(source, fields) if data is None else data,
        ModelEvaluator(quantised.model),
    )
    classes = evaluator.classify_inputs(layout.decode_inputs(layout.encode_rows(rows)))
    word_disagreement = float(np.mean(np.abs(classes - evaluator.classify_rows(rows)) > tolerance))
    minor_disagreement = 0.0
    if lossy_floats:  # the quantised model has their thresholds on the words already
        major, minor_disagreement = _measure_float_rounding(source, rows, {i: floats[i] for i in lossy_floats})
        word_disagreement = min(word_disagreement + major, 1)
    if data is None:
        estimate = _estimate_word_disagreement(source, fields)
        basis = quantised.basis if not quantised.is_exact else "margins" if estimate else "uniform"
        word_disagreement = min(max(word_disagreement, estimate), 1)
        disagreement = min(quantised.disagreement + word_disagreement + minor_disagreement, 1)
    else:
        differences = np.abs(classes - ModelEvaluator(source).classify_rows(data))
        basis, disagreement = "data", float(np.mean(differences > tolerance))
    # Explicit widths waive the bound, and with no format given the words follow from those widths.
    is_waived = precision.has_explicit_widths and not any(field.feature.word for field in fields.values())
    if word_disagreement > MAX_WORD_DISAGREEMENT and not is_waived:
        subject = "{:.1%} of the data's rows" if basis == "data" else "an estimated {:.1%} of rows"
        hint = "" if basis == "data" else ", or `data` with values that already are such words"
        raise InputError(
            "the input words are too coarse for this model: rounding to them changes the prediction of "
            f"{subject.format(word_disagreement)}, and the limit is {MAX_WORD_DISAGREEMENT:.0%}; "
            f"give a wider or finer `input_format`{hint}"
        )
    bound = None if precision.has_explicit_widths else precision.disagreement_bound
    return Fidelity(False, _round_fraction(disagreement), basis, bound, input_bits)


def _measure_float_rounding(
    source: ModelDefinition, rows: Floats, words: Mapping[int, FixedPointFormat]
) -> tuple[float, float]:
    """The fractions of `rows` whose prediction changes significantly, and only slightly, on rounding to `words`."""
    rounded_rows, evaluator = rows.copy(), ModelEvaluator(source)
    for index, word in words.items():
        rounded_rows[:, index] = word.round_values(rows[:, index])
    predictions = evaluator.classify_rows(rows)
    changes = np.abs(evaluator.classify_rows(rounded_rows) - predictions)
    is_major = changes > (MINOR_VALUE_CHANGE * np.ptp(predictions) if source.value_output else 0)
    return float(is_major.mean()), float(np.mean((changes > 0) & ~is_major))


def _holds_values(word: FixedPointFormat, values: Floats) -> bool:
    return np.array_equal(word.round_values(values), values, equal_nan=True)


def _estimate_word_disagreement(source: ModelDefinition, fields: Mapping[int, RawInputField]) -> float:
    """Truncation lowers each value by half a step on average, adds noise, and can break ties."""
    steps = {
        Term(index): field.format.step / (feature.code.step if feature.code else 1)
        for index, field in fields.items()
        if not field.is_lossless and isinstance(feature := source.features[index], NumberFeature)
    }
    disagreement = 0.0
    for unit in source.units:
        errors = [float(weight) * steps[term] for term, weight in unit.weights.items() if term in steps]
        if errors and (margins := unit.margins):
            bias, sigma = abs(sum(errors)) / 2, math.hypot(*errors) / math.sqrt(12)
            density = margins.boundary_density / compute_sum_scale(unit, margins.scale)
            disagreement += density * (SAFETY_FACTOR * bias / 2 + DISAGREEMENT_PER_SIGMA * sigma)
            disagreement += margins.tie_fraction * (min(errors) < 0)
    return disagreement


def _sample_representable_rows(source: ModelDefinition, fields: Mapping[int, RawInputField]) -> Floats:
    """Values beyond a word count where the model shows that they occur: by a training range or a float's thresholds."""
    rows, generator = sample_uniform_rows(source), np.random.default_rng(1)
    for index, field in fields.items():
        if saturates_training_values(field.format, feature := source.features[index]):
            assert isinstance(feature, NumberFeature)
            low, high = feature.observed_range
            values = generator.uniform(low, high + feature.integer, len(rows))
            rows[:, index] = np.floor(values) if feature.integer else values
        elif not get_encoding(feature):
            rows[:, index] = np.clip(rows[:, index], *field.format.get_value_range(field.feature.integer))
    return rows


def _round_fraction(fraction: float) -> float:
    return float(f"{fraction:.4g}")
