"""What the documented file formats mean, in exact arithmetic. It imports nothing from tlc."""

import json
import math
import struct
from fractions import Fraction

FLOAT_LAYOUTS = {"float32": "<f", "float64": "<d"}


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"), parse_float=Fraction)


def quantise_value(value, feature):
    code = (float(value) - float(feature["offset"])) / float(feature["step"])
    return math.floor(min(max(code, 0), feature.get("max_code", 2 ** feature["bits"] - 1)))


def pack_float(value, encoding):
    try:
        return int.from_bytes(struct.pack(FLOAT_LAYOUTS[encoding], math.nan if value is None else value), "little")
    except OverflowError:
        return pack_float(value * math.inf, encoding)


def unpack_float(word, encoding):
    layout = FLOAT_LAYOUTS[encoding]
    [value] = struct.unpack(layout, word.to_bytes(struct.calcsize(layout), "little"))
    if math.isinf(value):
        return (10**999 if value > 0 else -(10**999)), False
    return (0, True) if math.isnan(value) else (Fraction(repr(value)), False)


def encode_value(value, feature):
    """Returns a unit's input for `value`: the number or category, and whether it is missing."""
    if "categories" in feature:
        return value, value is None and feature.get("missing", False)
    if "encoding" in feature:
        return unpack_float(pack_float(value, feature["encoding"]), feature["encoding"])
    if value is None:
        return 0, True
    value = min(max(Fraction(str(value)), feature["min"]), feature["max"])
    return (quantise_value(value, feature) if "bits" in feature else value), False


def evaluate_unit(unit, inputs):
    if "bit" in unit:
        return bool(inputs[unit["feature"]][0] >> unit["bit"] & 1)
    return compute_sum(unit, inputs) > 0


def compute_sum(unit, inputs):
    total = unit.get("bias", 0)
    for name, weight in unit["weights"].items():
        value = inputs[name][0]
        total += weight.get(value, 0) if isinstance(weight, dict) else weight * value
    total += sum(weight * (inputs[name][0] >> shift) for name, shift, weight in unit.get("shifted", []))
    return total + sum(weight for name, weight in unit.get("if_missing", {}).items() if inputs[name][1])


def format_label(label):
    return label if isinstance(label, str) else json.dumps(label)


def classify_values(model, inputs):
    """The index of the class, or a regressor's score."""
    votes = {
        name: model.get("base_votes", {}).get(name, 0) for name in map(format_label, model.get("classes", ["value"]))
    }
    signals = [evaluate_unit(unit, inputs) for unit in model.get("units", [])]
    for tree in model.get("trees", []):
        node = tree["nodes"][0]
        while "true" in node:
            taken = signals[node["unit"]] if "unit" in node else evaluate_unit(node, inputs)
            node = tree["nodes"][node["true" if taken else "false"]]
        for label, count in (node["votes"] if "votes" in node else {format_label(node["class"]): 1}).items():
            votes[label] += count
    for table in model.get("tables", []):
        address = sum(signals[source] << position for position, source in enumerate(table["inputs"]))
        signals.append(int(table["cells"], 16) >> address & 1)
        for label, count in table.get("votes", {}).items():
            votes[label] += count * signals[-1]
    if output := model.get("output"):
        return votes["value"] + (compute_sum(model["units"][output["sum_unit"]], inputs) if "sum_unit" in output else 0)
    return list(votes.values()).index(max(votes.values()))


def classify_row(model, row):
    """`row` maps names to values, with None for a missing value."""
    return classify_values(
        model, {feature["name"]: encode_value(row[feature["name"]], feature) for feature in model["features"]}
    )


def encode_row(manifest, row):
    word = 0
    for field in manifest["inputs"]:
        if not field["bits"]:
            continue
        value = row[field["name"]]
        if "encoding" in field:
            code = pack_float(value, field["encoding"])
        elif value is None:
            code = field["missing"]
        elif "categories" in field:
            code = field["categories"].index(value) if value in field["categories"] else field["unknown"]
        else:
            code = quantise_value(value, field)
        word |= code << field["lsb"]
    return word


def classify_word(quantised, manifest, word):
    """For any pattern on the bus, unused codes included."""
    inputs = {}
    for feature, field in zip(quantised["features"], manifest["inputs"], strict=True):
        code = word >> field["lsb"] & 2 ** field["bits"] - 1
        if "categories" in feature:
            listed = feature["categories"]
            inputs[field["name"]] = (listed[code] if code < len(listed) else None, code == field.get("missing"))
        elif "encoding" in feature:
            inputs[field["name"]] = unpack_float(code, feature["encoding"])
        else:
            empty, value = divmod(code, 2 ** feature["bits"])
            inputs[field["name"]] = (
                value if empty else max(value, quantise_value(feature["min"], feature)),
                bool(empty),
            )
    return classify_values(quantised, inputs)
