"""The first lowering step: declares the input ports, and turns each field of the row into its feature's code."""

from dataclasses import replace
from typing import NamedTuple

from tlc.hardware.lowering.floats import FloatInput
from tlc.hardware.lowering.input_encoder import InputEncoder, UnsaturatedCode
from tlc.hardware.lowering.trees import MAX_FAN_IN
from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import CircuitLayer, Value, invert_bits, slice_bits
from tlc.hardware.ports import Port, PortRole, make_port
from tlc.model.features import CategoryFeature
from tlc.model.fixed_point import RawInputField, RawInputLayout
from tlc.model.floats import get_encoding
from tlc.model.input_layout import InputField, InputLayout
from tlc.support.errors import InputError
from tlc.support.identifiers import NameAllocator, escape_comment, sanitise_identifier


class FeatureSignals(NamedTuple):
    """One feature as the comparators read it."""

    field: InputField  # describes `code`, not the raw word
    name: str
    code: Value
    is_missing: Value  # for a numeric feature; a category has a code for it
    float_input: FloatInput | None = None


class LoweredInputs(NamedTuple):
    features: list[FeatureSignals]
    unsaturated_codes: dict[int, UnsaturatedCode]  # by feature, where its code is bits of its word
    saturated: Value  # the saturation flag; 0 unless it is requested


def lower_inputs(
    builder: NetlistBuilder, layout: InputLayout, feature_ports: bool, has_saturation_flag: bool
) -> LoweredInputs:
    builder.layer = CircuitLayer.ENCODER if isinstance(layout, RawInputLayout) else CircuitLayer.INPUT
    if not feature_ports:
        builder.inputs.append(make_port(PortRole.ROW, layout.bits))
    elif not any(field.bits for field in layout.fields):
        raise InputError("`feature_ports` needs a model that reads at least one feature, and this model is constant")
    stems, features, saturation_bits = NameAllocator(), [], []
    unsaturated_codes = {}
    for index, field in enumerate(layout.fields):
        stem = stems.allocate(sanitise_identifier(field.feature.name) or "feature")
        if feature_ports and field.bits:
            # The prefix keeps a feature's name from colliding with a keyword or another port.
            port_name = builder.names.allocate(f"x_{stem}_i")
            builder.inputs.append(Port(port_name, "input", field.bits, PortRole.FEATURE, field.lsb, field.feature.name))
        code, is_missing = _read_field(builder, builder.inputs[-1], field, stem) if field.bits else (0, 0)
        if isinstance(field, RawInputField):
            encoder = InputEncoder(builder, field, code, is_missing, f"raw_{stem}")
            code, field = encoder.encode_word(), field.code_field
            if encoder.unsaturated:
                unsaturated_codes[index], field = encoder.unsaturated, replace(field, min_code=0)
            with builder.attach_comment(_describe_field(field)):
                code = builder.add_zero_extension(code, field.value_bits, f"in_{stem}")
            if has_saturation_flag:
                saturation_bits.append(encoder.detect_saturation())
        features.append(FeatureSignals(field, f"in_{stem}", code, is_missing))
    saturated = builder.add_or_tree(saturation_bits, "any_saturated", MAX_FAN_IN)
    builder.layer = CircuitLayer.INPUT
    return LoweredInputs([_decode_feature(builder, feature) for feature in features], unsaturated_codes, saturated)


def _read_field(builder: NetlistBuilder, port: Port, field: InputField, stem: str) -> tuple[Value, Value]:
    """Returns the value bits of `field`, and its missing-value flag."""

    def read_slice(offset: int, bits: int, prefix: str, name: str) -> Value:
        if not bits:
            return 0
        if port.role is PortRole.FEATURE:
            return builder.add_input(port, offset, bits, f"{prefix}_{name}")
        bounds = {"LSB": field.lsb + offset, "WIDTH": bits}
        constants = tuple(builder.add_constant(f"FEATURE_{name.upper()}_{key}", bounds[key]) for key in bounds)
        return builder.add_input(port, field.lsb + offset, bits, f"{prefix}_{name}", constants)

    with builder.attach_comment(_describe_field(field)):
        value = read_slice(0, field.value_bits, "raw" if isinstance(field, RawInputField) else "in", stem)
    return value, read_slice(field.value_bits, field.bits - field.value_bits, "in", f"{stem}_missing")


def _decode_feature(builder: NetlistBuilder, feature: FeatureSignals) -> FeatureSignals:
    """Splits a float into sign and magnitude, and clamps any other code to its minimum."""
    field, name, code, is_missing, _ = feature
    if field.bits and (encoding := get_encoding(field.feature)):
        return feature._replace(float_input=FloatInput(builder, code, encoding, name))
    if not field.min_code:
        return feature
    in_range = builder.add_threshold([(1, code), (field.min_code, is_missing)], field.min_code, f"{name}_in_range")
    bits = [
        builder.add_or([slice_bits(code, position), invert_bits(in_range)], f"{name}_bit{position}")
        if field.min_code >> position & 1
        else builder.add_and([slice_bits(code, position), in_range], f"{name}_bit{position}")
        for position in range(field.value_bits)
    ]
    return feature._replace(code=builder.add_concat(bits, f"{name}_clamped"))


def _describe_field(field: InputField) -> str:
    feature, entry = field.feature, field.to_manifest_entry()
    if isinstance(field, RawInputField):
        description = f"a word of format {field.format}"
    elif isinstance(feature, CategoryFeature):
        codes = [f"{code} = {escape_comment(category)}" for code, category in enumerate(feature.categories)]
        description = ", ".join(codes + [f"{entry[key]} = {key}" for key in ("missing", "unknown") if key in entry])
    elif feature.encoding:
        description = f"IEEE 754 {feature.encoding}, with NaN for a missing value"
    else:
        difference = f"value {'+' if entry['offset'] < 0 else '-'} {abs(entry['offset'])}"
        description = f"floor(({difference}) / {entry['step']}), from 0 to {field.max_code}"
    return f"Feature {escape_comment(feature.name)}: {description}"
