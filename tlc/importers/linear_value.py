"""Converts a linear regressor's real weights to an integer sum of input codes."""

import math
from dataclasses import replace

from tlc.importers.score_quantiser import ScoreFidelity
from tlc.model.definition import ModelDefinition, ThresholdUnit
from tlc.model.features import Code, Feature, NumberFeature, Term
from tlc.model.head import ValueOutput

SIGNIFICANT_BITS = 24  # of a real input, and of the weights


def build_linear_regressor(model: ModelDefinition, source_error: float) -> tuple[ModelDefinition, ScoreFidelity]:
    """The value is the sum of the only unit of `model`. `source_error` is the source's relative rounding error."""
    [unit], features = model.units, tuple(map(_add_code, model.features))
    weights, offset = {term: float(weight) for term, weight in unit.weights.items()}, float(unit.bias)
    max_inputs, input_error, magnitude = dict[Term, int](), 0.0, abs(offset)
    for term, weight in weights.copy().items():
        if term.part == "value" and isinstance(feature := features[term.feature], NumberFeature) and feature.code:
            half_step = 0 if feature.integer else feature.code.step / 2  # a code stands for the middle of its interval
            constant = weight * (feature.code.offset + half_step)
            weights[term], max_inputs[term] = weight * feature.code.step, 2**feature.code.bits - 1
            offset, input_error = offset + constant, input_error + abs(weight) * half_step
            magnitude += abs(constant)
            if feature.missing:
                missing = Term(term.feature, "missing")
                weights[missing] = weights.get(missing, 0) - constant
    span = sum(abs(weight) * max_inputs.get(term, 1) for term, weight in weights.items())
    input_total = sum(max_inputs.get(term, 1) for term in weights)
    step = 2.0 ** (math.floor(math.log2(span / input_total)) - SIGNIFICANT_BITS + 2) if span else 1.0
    integers = {term: count for term, weight in weights.items() if (count := round(weight / step))}
    error = input_error + input_total * step / 2 + (len(weights) + 1) * source_error * (magnitude + span)
    output = ValueOutput(offset, step, sum_unit=0)
    model = replace(model, features=features, units=(ThresholdUnit(integers, 0),), trees=(), value_output=output)
    return model, ScoreFidelity(error, span)


def _add_code(feature: Feature) -> Feature:
    if not isinstance(feature, NumberFeature):
        return feature
    span = feature.high - feature.low
    step = 1.0 if feature.integer or not span else 2.0 ** (math.frexp(span)[1] - SIGNIFICANT_BITS)
    offset = math.floor(feature.low / step) * step if span else feature.low
    return replace(feature, code=Code(offset, step, max(int((feature.high - offset) / step).bit_length(), 1)))
