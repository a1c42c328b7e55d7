"""Model files for tests: small ones by hand, and random ones."""

import csv
import json
import math
from pathlib import Path

# Thresholds and row values are both drawn from these, so that ties occur.
FLOATS = (0.0, -0.0, 0.1, -0.1, 0.5, 3.0, -3.0, 0.10000000149011612, 1.401298464324817e-45, -5e-324, 1e39, -1.7e308)


def make_integer_feature(name, low, high):
    return {"name": name, "min": low, "max": high, "integer": True}


def make_document(features, nodes, classes=("no", "yes")):
    return {"format": "tlc-model", "version": 1, "features": features, "classes": classes, "trees": [{"nodes": nodes}]}


def make_stump(features, weights, bias, **more):
    """'yes' where the unit fires."""
    unit = {"weights": weights, "bias": bias, "true": 1, "false": 2, **more}
    return make_document(features, [unit, {"class": "yes"}, {"class": "no"}])


def make_staircase(steps, classes, balanced=True):
    """Class `x % classes` for x from 0 to `steps`, by a balanced tree or a chain."""
    nodes, spans = [], [(0, steps)]
    for low, high in spans:
        if low == high:
            nodes.append({"class": f"c{low % classes}"})
        else:
            cut = (low + high) // 2 if balanced else low
            nodes.append({"weights": {"x": 1}, "bias": -cut, "false": len(spans), "true": len(spans) + 1})
            spans += [(low, cut), (cut + 1, high)]
    return make_document([make_integer_feature("x", 0, steps)], nodes, [f"c{index}" for index in range(classes)])


def save_document(model, path="model.json"):
    Path(path).write_text(json.dumps(model), encoding="utf-8")
    return Path(path)


def save_rows(rows, path="rows.csv"):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return Path(path)


def make_random_feature(random, name):
    feature = {"name": name, "missing": random.random() < 0.25}
    kind = random.choice(["small", "small", "wide", "real", "real", "category", "coded", "float", "float"])
    if kind == "float":
        return feature | {"encoding": random.choice(["float32", "float64"])}
    if kind == "category":
        return feature | {"categories": list("pqrstuvwx"[: random.randint(1, 9)]), "unknown": random.random() < 0.6}
    low = random.choice([0, 0, 1, -7, 1000, -100_000])
    if kind == "real":
        scale = 10.0 ** random.randint(-4, 5)
        return feature | {"min": low * scale, "max": (low + random.uniform(0.5, 9)) * scale}
    if kind == "coded":
        code = {
            "offset": low - random.choice([0, 0, 1.5]),
            "step": random.choice([0.3, 1, 2]),
            "bits": random.randint(1, 5),
        }
        return feature | {"min": low, "max": low + 9} | code
    return feature | make_integer_feature(
        name, low, low + random.choice([0, 1, 3, 5, 12] if kind == "small" else [255, 5000, 2**40])
    )


def make_random_value(random, feature):
    if feature["missing"] and random.random() < 0.15:
        return None
    if "categories" in feature:
        return random.choice(feature["categories"] + ["other"] * feature["unknown"])
    if "encoding" in feature:
        value = random.choice([random.choice(FLOATS), random.gauss(0, 2)])
        return random.choice([value] * 8 + [math.nextafter(value, 9), math.nextafter(value, -9), math.inf, -math.inf])
    low, high = feature["min"], feature["max"]
    if random.random() < 0.1:
        return random.choice([low, high, low - 3, high + 3])
    return random.randint(low, high) if feature.get("integer") else random.uniform(low, high)


def make_random_row(random, model):
    return {feature["name"]: make_random_value(random, feature) for feature in model["features"]}


def make_random_float_unit(random, feature):
    name, weight = feature["name"], random.choice([1, 1, 1, -1, -1, 0.3, -5, 0])
    if_missing = {name: random.choice([-4, 0.1, 4])} if feature["missing"] and random.random() < 0.7 else {}
    return {"weights": {name: weight}, "if_missing": if_missing, "bias": random.choice([*FLOATS, random.gauss(0, 2)])}


def make_random_unit(random, features):
    """Its boundary passes through the features' box."""
    if "encoding" in (picked := random.choice(features)):
        return make_random_float_unit(random, picked)
    features = [feature for feature in features if "encoding" not in feature]
    coded = [feature for feature in features if "bits" in feature]
    if coded and random.random() < 0.15:
        return {"feature": coded[0]["name"], "bit": random.randrange(coded[0]["bits"])}
    digits = random.choice([0, 1, 3, 15])
    unit = {"weights": {}, "if_missing": {}, "bias": 0}
    for feature in random.sample(features, random.randint(1, len(features))):
        name, share = feature["name"], 0
        if "categories" in feature:
            unit["weights"][name] = {key: round(random.gauss(0, 5), digits) for key in feature["categories"][:7]}
        else:
            low, high = (0, 2 ** feature["bits"]) if "bits" in feature else (feature["min"], feature["max"])
            weight = random.gauss(0, 20) / (high - low or 1)
            unit["weights"][name] = weight = float(f"{weight:.{digits}e}") if digits else round(weight) or 1
            share = weight * random.uniform(low, high)
        unit["bias"] -= share
        if feature["missing"] and random.random() < 0.8:
            unit["if_missing"][name] = round(share + random.gauss(0, 5), digits)
    weighed = [feature for feature in features if feature["name"] in unit["weights"]]
    if not digits and all({"bits", "categories"} & feature.keys() or feature.get("integer") for feature in weighed):
        shifts = {feature["name"]: feature["bits"] // 2 for feature in weighed if feature.get("bits", 0) > 1}
        unit["shifted"] = [[name, shift, unit["weights"].pop(name) << shift] for name, shift in shifts.items()]
    return unit | {"bias": round(unit["bias"], digits)}


def make_random_tree(random, features, classes):
    """Some nodes have several parents, and some have none."""
    inner = random.randint(0, 12)
    nodes = []
    for index in range(inner):
        children = [
            2 * index + side if random.random() < 0.85 else random.randint(index + 1, 2 * inner) for side in (1, 2)
        ]
        nodes.append(make_random_unit(random, features) | dict(zip(("true", "false"), children, strict=True)))
    return {"nodes": nodes + [{"class": random.choice(classes)} for _ in range(inner + 1)]}


def make_random_scored_tree(random, features, classes):
    """Some trees are subtrees of a chain, so that their depth exceeds one truth table."""
    size, scored = random.choice([2, 100, 2**50]), random.sample(classes, random.randint(1, len(classes)))
    nodes = make_random_tree(random, features, classes)["nodes"]
    for _ in range(random.choice([0, 0, 6])):
        nodes = [node | {side: node[side] + 1 for side in ("true", "false") if side in node} for node in nodes]
        sides = random.sample(["true", "false"], 2)
        nodes = [
            make_random_unit(random, features) | {sides[0]: 1, sides[1]: len(nodes) + 1},
            *nodes,
            {"class": classes[0]},
        ]
    for index, node in enumerate(nodes):
        if "class" in node and random.random() < 0.9:
            nodes[index] = {"votes": {label: random.randint(-size, size) for label in scored}}
    return {"nodes": nodes}


def make_random_model(random):
    """A tree, a forest, trees with scores, or a vote of tables with or without trees."""
    features = [make_random_feature(random, f"f{index}") for index in range(random.randint(1, 6))]
    classes = [f"c{index}" for index in range(random.choice([1, 2, 2, 3, 5, 9]))]
    trees, tables = random.choice([(1, 0), (1, 0), (1, 0), (4, 0), (0, 14), (2, 5)])
    model = make_document(features, [], classes) | {
        "trees": [make_random_tree(random, features, classes) for _ in range(trees)]
    }
    if not tables and random.random() < 0.4:
        model["trees"] = [make_random_scored_tree(random, features, classes) for _ in range(random.randint(1, 5))]
        model["base_votes"] = {label: random.randint(-9, 9) for label in classes}
    if tables:
        model["units"] = [make_random_unit(random, features) for _ in range(8)]
        model["base_votes"] = {label: random.randint(-2, 2) for label in classes}
        model["tables"] = []
        for index in range(tables):
            inputs = random.sample(range(8 + index), random.randint(1, 7))
            votes = {
                random.choice(classes): random.choice([1, 1, 1, 2, 5, -1, -3]) for _ in range(random.randint(0, 2))
            }
            model["tables"].append(
                {"inputs": inputs, "cells": f"{random.getrandbits(2 ** len(inputs)):x}", "votes": votes}
            )
    return model
