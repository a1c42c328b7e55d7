"""Folds a word's saturation into its comparators, where that takes fewer gates than saturating each bit."""

from collections import defaultdict
from dataclasses import replace

from tlc.hardware.lowering.comparators import lower_comparators
from tlc.hardware.lowering.inputs import LoweredInputs
from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import Value, invert_bits
from tlc.model.definition import ModelDefinition, ThresholdUnit
from tlc.model.features import NumberFeature, Term
from tlc.support.identifiers import format_unit_signal

MAX_FLAG_INPUTS_PER_BIT = 1  # over all comparators of a feature; with more, saturating the bits takes fewer LUTs


def lower_units(builder: NetlistBuilder, model: ModelDefinition, inputs: LoweredInputs) -> list[Value]:
    """Returns the output of each unit. A comparison with a constant takes a missing flag as a gate, not an addend."""
    features, units, overrides = list(inputs.features), list(model.units), list[tuple[int, Value, bool]]()
    for column, indices in _find_comparisons(model, inputs).items():
        signals, (bits, underflow, overflow) = features[column], inputs.unsaturated_codes[column]
        flag_count = sum(map(bool, (underflow, overflow, signals.is_missing)))
        if is_folded := 0 < flag_count * len(indices) <= MAX_FLAG_INPUTS_PER_BIT * signals.field.value_bits:
            features[column] = signals._replace(code=bits)
        feature = model.features[column]
        assert isinstance(feature, NumberFeature)
        for index in indices:
            weights, bias = units[index].weights, int(units[index].bias)
            weight, missing_weight = int(weights[Term(column)]), int(weights.get(Term(column, "missing"), 0))
            units[index] = ThresholdUnit({Term(column): weight}, bias)
            if is_folded:
                limits = zip((underflow, overflow), feature.code_range, strict=True)
                overrides += [(index, flag, weight * int(code) + bias > 0) for flag, code in limits if flag]
            if signals.is_missing and (is_folded or missing_weight):
                overrides.append((index, signals.is_missing, missing_weight + bias > 0))
    outputs = lower_comparators(builder, replace(model, units=tuple(units)), features)
    for index, flag, is_active in overrides:
        output, name = outputs[index], f"{format_unit_signal(index)}_gated"
        outputs[index] = (
            builder.add_or([output, flag], name) if is_active else builder.add_and([output, invert_bits(flag)], name)
        )
    return outputs


def _find_comparisons(model: ModelDefinition, inputs: LoweredInputs) -> dict[int, list[int]]:
    """Returns the units of each feature whose code is bits of its word, and is only compared with constants."""
    readers, other_columns = defaultdict[int, list[int]](list), set[int]()
    for index, unit in enumerate(model.units):
        for column in {term.feature for term in unit.weights}:
            if unit.weights.keys() - {Term(column, "missing")} == {Term(column)} and index != model.sum_unit:
                readers[column].append(index)
            elif unit.weights.keys() != {Term(column, "missing")}:
                other_columns.add(column)
    return {
        column: readers[column]
        for column in readers
        if column in inputs.unsaturated_codes and column not in other_columns
    }
