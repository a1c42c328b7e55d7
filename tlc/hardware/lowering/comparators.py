"""The comparator layer: one bit per threshold unit."""

from collections.abc import Sequence

from tlc.hardware.lowering.inputs import FeatureSignals
from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import CircuitLayer, Ref, Value, slice_bits, split_bits
from tlc.hardware.netlist.notation import format_ref, format_weighted_sum
from tlc.model.definition import ModelDefinition, ThresholdUnit
from tlc.model.features import Bit, CategoryFeature, HighBits
from tlc.model.floats import get_float_threshold
from tlc.support.fpga import LUT_INPUTS
from tlc.support.identifiers import format_unit_signal, sanitise_identifier


def lower_comparators(
    builder: NetlistBuilder, model: ModelDefinition, features: Sequence[FeatureSignals]
) -> list[Value]:
    builder.layer, is_ensemble = CircuitLayer.COMPARATOR, model.head.aggregation == "score_sum"
    return [
        float_input.lower_comparator(split, format_unit_signal(index))
        if (split := get_float_threshold(unit, model.features)) and (float_input := features[split.feature].float_input)
        else _lower_unit(builder, unit, format_unit_signal(index), features, is_ensemble)
        for index, unit in enumerate(model.units)
    ]


def lower_weighted_terms(
    builder: NetlistBuilder, unit: ThresholdUnit, name: str, features: Sequence[FeatureSignals]
) -> tuple[list[tuple[int, Value]], int]:
    """The sum of a unit that reads no single bit, as (weight, value) pairs and a bias."""
    terms: list[tuple[int, Value]] = []
    category_weights: dict[int, list[int]] = {}
    bias = int(unit.bias)
    for (index, part), weight in unit.weights.items():
        field, _, code, is_missing, _ = features[index]
        if isinstance(field.feature, CategoryFeature):
            category = part if isinstance(part, int) else field.missing_code
            category_weights.setdefault(index, [0] * (1 << field.bits))[category or 0] = int(weight)
        elif isinstance(part, HighBits):
            terms.append((int(weight), slice_bits(code, part.shift, field.value_bits)))
        else:
            terms.append((int(weight), code if part == "value" else is_missing))
    for index, weights in category_weights.items():
        min_weight = min(weights)
        bias += min_weight
        rom_name = f"{name}_{sanitise_identifier(features[index].field.feature.name) or 'feature'}_weight"
        entries = [weight - min_weight for weight in weights]
        terms.append((1, builder.add_lookup([features[index].code], entries, rom_name)))
    return terms, bias


def _lower_unit(
    builder: NetlistBuilder, unit: ThresholdUnit, name: str, features: Sequence[FeatureSignals], is_ensemble: bool
) -> Value:
    for index, part in unit.weights:
        if isinstance(part, Bit):
            return slice_bits(features[index].code, part.position)
    terms, bias = lower_weighted_terms(builder, unit, name, features)
    constant = bias + sum(weight * value for weight, value in terms if isinstance(value, int))
    named_terms = [(weight, format_ref(builder.cells, value)) for weight, value in terms if isinstance(value, Ref)]
    threshold = 1 - bias
    if is_ensemble and len(terms) == 1 and terms[0][0] == 1 and isinstance(word := terms[0][1], Ref):
        operand, threshold = _split_comparison(builder, word, threshold)
        terms = [(1, operand)]
    elif len(terms) == 1 and abs(sign := terms[0][0]) == 1 and isinstance(word := terms[0][1], Ref):
        boundary = threshold if sign > 0 else 1 - threshold
        if 0 < boundary <= word.max_value:  # the bits below its lowest 1 do not affect the comparison
            shift = (boundary & -boundary).bit_length() - 1
            terms, threshold = [(sign, slice_bits(word, shift, word.width))], -(-threshold >> shift)
    with builder.attach_comment(f"{name}: {format_weighted_sum(named_terms)} > {-constant}"):
        return builder.add_threshold(terms, threshold, name)


def _split_comparison(builder: NetlistBuilder, word: Ref, threshold: int) -> tuple[Value, int]:
    """An operand and threshold for `word >= threshold` that fit one LUT. The low bits get a shared comparator."""
    low_bits = word.width - (LUT_INPUTS - 1)
    if not 1 < low_bits < LUT_INPUTS or not 0 < threshold <= word.max_value:
        return word, threshold
    high_threshold, low_threshold = divmod(threshold, 1 << low_bits)
    high_part, name = slice_bits(word, low_bits, LUT_INPUTS), f"{builder.cells[word.cell].name}_low{low_threshold}"
    if not low_threshold:
        return high_part, high_threshold
    carry = builder.add_threshold([(1, slice_bits(word, 0, low_bits))], low_threshold, name)
    return builder.add_concat([carry, *split_bits(high_part)], f"{name}_short"), 2 * high_threshold + 1
