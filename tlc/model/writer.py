"""Writes `model.json`: a line per feature, unit, node and table, and the same bytes for the same model."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from tlc.model import schema
from tlc.model.definition import (
    Branch,
    Leaf,
    ModelDefinition,
    ThresholdUnit,
    Tree,
    TruthTable,
    format_label,
    normalise_number,
)
from tlc.model.features import Bit, CategoryFeature, Feature, HighBits
from tlc.model.head import ValueOutput
from tlc.support.files import write_files
from tlc.support.limits import check_model_bytes

_ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=lambda numpy_scalar: numpy_scalar.item())


def save_model(model: ModelDefinition, path: str | PathLike[str]) -> None:
    write_files({Path(path): serialise_model(model)})


def serialise_model(model: ModelDefinition) -> str:
    branches = [node.unit for tree in model.trees for node in tree.nodes if isinstance(node, Branch)]
    # Units are written inline in their nodes if reading them back gives the same indices.
    inline = not model.tables and model.sum_unit is None and branches == list(range(len(model.units)))
    trees = [_format_tree(model, tree, inline) for tree in model.trees]
    origin = model.origin and _omit_defaults(**vars(model.origin)) | {"estimator": model.origin.estimator}
    members = {
        "format": _encode_json(schema.FORMAT),
        "version": _encode_json(schema.VERSION),
        "label": model.label is not None and _encode_json(model.label),
        "origin": origin and _encode_json(origin),
        "family": model.family and _encode_json(model.family),
        "lut_inputs": model.lut_inputs and _encode_json(model.lut_inputs),
        "operating_point": _format_operating_point(model),
        "probability_bits": model.probability_bits and _encode_json(model.probability_bits),
        "features": _format_array(map(_export_feature, model.features)),
        "classes": model.classes and _encode_json(model.classes),
        "output": model.value_output and _encode_json(_export_value_output(model.value_output)),
        "units": not inline and _format_array(_export_unit(model, unit) for unit in model.units),
        "trees": trees and f"[{', '.join(trees)}]",
        "tables": model.tables and _format_array(_export_table(model, table) for table in model.tables),
        "base_votes": model.base_votes and _encode_json(_key_by_class(model, model.base_votes)),
    }
    content = "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in members.items() if text) + "\n}\n"
    check_model_bytes(len(content.encode()))
    return content


def _format_operating_point(model: ModelDefinition) -> str | None:
    if not (point := model.operating_point):
        return None
    return _encode_json({"positive": model.classes[point.positive]} | _omit_defaults(max_fpr=point.max_fpr))


def _format_tree(model: ModelDefinition, tree: Tree, inline: bool) -> str:
    return f'{{"nodes": {_format_array(_export_node(model, node, inline) for node in tree.nodes)}}}'


def _encode_json(value: Any) -> str:
    return msgspec.json.format(_ENCODER.encode(value), indent=0).decode()


def _format_array(items: Iterable[Any]) -> str:
    return "[" + ",".join(f"\n    {_encode_json(item)}" for item in items) + "\n  ]"


def _omit_defaults(**members: Any) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value}


def _key_by_class(model: ModelDefinition, values: Mapping[int, Any]) -> dict[str, Any]:
    names = model.classes or model.score_names
    return {format_label(names[index]): value for index, value in values.items()}


def _key_by_feature(model: ModelDefinition, values: Mapping[int, float]) -> dict[str, float]:
    return {model.features[index].name: normalise_number(value) for index, value in values.items()}


def _export_value_output(output: ValueOutput) -> dict[str, Any]:
    numbers = {"offset": normalise_number(output.offset), "step": normalise_number(output.step)}
    return {key: value for key, value in vars(output).items() if value is not None} | numbers


def _export_feature(feature: Feature) -> dict[str, Any]:
    if isinstance(feature, CategoryFeature):
        flags = _omit_defaults(missing=feature.missing, unknown=feature.unknown)
        return {"name": feature.name, "categories": feature.categories} | flags
    word = _omit_defaults(input_format=feature.word and str(feature.word))
    if feature.encoding:
        return {"name": feature.name, "encoding": feature.encoding} | word | _omit_defaults(missing=feature.missing)
    entry = {"name": feature.name, "min": normalise_number(feature.low), "max": normalise_number(feature.high)}
    if code := feature.code:
        entry |= {"offset": normalise_number(code.offset), "step": normalise_number(code.step), "bits": code.bits}
    if feature.number_base != 10:
        entry["number_base"] = feature.number_base
    if feature.training_range:
        entry["training_range"] = list(map(normalise_number, feature.training_range))
    return entry | word | _omit_defaults(integer=feature.integer, missing=feature.missing)


def _export_unit(model: ModelDefinition, unit: ThresholdUnit, **children: int) -> dict[str, Any]:
    weights: dict[str, Any] = {}
    shifted, if_missing = [], {}
    for (index, part), weight in unit.weights.items():
        feature = model.features[index]
        if isinstance(part, Bit):
            return {"feature": feature.name, "bit": part.position} | children
        if part == "missing":
            if_missing[feature.name] = weight
        elif isinstance(part, HighBits):
            shifted.append([feature.name, part.shift, weight])
        elif isinstance(feature, CategoryFeature) and isinstance(part, int):
            weights.setdefault(feature.name, {})[feature.categories[part]] = weight
        else:
            weights[feature.name] = weight
    entry = (
        {"weights": weights} | _omit_defaults(shifted=shifted, if_missing=if_missing) | {"bias": unit.bias} | children
    )
    if margins := unit.margins:
        location, scale = (_key_by_feature(model, values) for values in (margins.location, margins.scale))
        statistics = _omit_defaults(centre=location, spread=scale, ties=margins.tie_fraction)
        entry["margins"] = {"crowding": margins.boundary_density} | statistics
    return entry


def _export_node(model: ModelDefinition, node: Branch | Leaf, inline: bool) -> dict[str, Any]:
    if isinstance(node, Leaf):
        if node.votes is not None:
            return {"votes": _key_by_class(model, node.votes)}
        probabilities = _key_by_class(model, node.class_probabilities)
        return {"class": model.classes[node.class_index]} | _omit_defaults(shares=probabilities)
    if inline:
        return _export_unit(model, model.units[node.unit], true=node.true, false=node.false)
    return {"unit": node.unit, "true": node.true, "false": node.false}


def _export_table(model: ModelDefinition, table: TruthTable) -> dict[str, Any]:
    digit_count, votes = max(1, (1 << len(table.inputs)) // 4), _key_by_class(model, table.votes)
    return {"inputs": table.inputs, "cells": f"{table.init:0{digit_count}x}"} | _omit_defaults(votes=votes)
