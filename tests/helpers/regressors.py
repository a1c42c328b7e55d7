"""Random regressors as model documents, and their values in exact arithmetic."""

import math
import re
from fractions import Fraction

from tests.helpers.models import make_random_feature, make_random_scored_tree, make_random_unit

KINDS = ("tree", "ensemble", "luts", "weighted_sum", "ensemble_and_sum")


def make_random_regressor(random, kind, output_format=None):
    features = [make_random_feature(random, f"f{index}") for index in range(random.randint(1, 4))]
    output = {"offset": random.choice([0, -3.25, 0.1]), "step": random.choice([1, 0.0098, 0.375])}
    model = {"format": "tlc-model", "version": 2, "units": [], "base_votes": {"value": random.randint(-9, 9)}}
    if kind in ("tree", "ensemble", "ensemble_and_sum"):
        model["trees"] = [_make_tree(random, features) for _ in range(1 if kind == "tree" else 3)]
    if kind == "luts":
        model["units"] = [make_random_unit(random, features) for _ in range(8)]
        model["tables"] = [_make_table(random, 8 + index) for index in range(12)]
    if kind.endswith("sum"):
        features = [
            *features,
            {"name": "a", "min": -8, "max": 7, "integer": True, "offset": -8, "step": 1, "bits": 4, "missing": False},
            {"name": "b", "min": 0, "max": 4, "offset": 0, "step": 0.125, "bits": 5, "missing": True},
            {"name": "c", "categories": ["x", "y", "z"], "missing": False, "unknown": False},
        ]
        a, b, x, y, if_missing = (random.choice([-7, -4, -1, 1, 2, 5]) for _ in range(5))
        weights = {"a": a, "b": b, "c": {"x": x, "y": y}}
        model["units"] = [{"weights": weights, "if_missing": {"b": if_missing}, "bias": random.randint(-40, 40)}]
        output["sum_unit"] = 0
    return model | {"features": features, "output": output | ({"format": output_format} if output_format else {})}


def _make_tree(random, features):
    nodes = make_random_scored_tree(random, features, ["value"])["nodes"]
    return {"nodes": [node if "true" in node else {"votes": {"value": random.randint(-99, 99)}} for node in nodes]}


def _make_table(random, signal):
    inputs, votes = random.sample(range(signal), random.randint(1, 6)), random.choice([0, 1, 1, 2, 4, 5, -1, -3])
    return {"inputs": inputs, "cells": f"{random.getrandbits(2 ** len(inputs)):x}", "votes": {"value": votes}}


def compute_value(output, score):
    """The value of `score` under a model file's `output`."""
    value = Fraction(float(output["offset"])) + Fraction(float(output["step"])) * score
    if "format" not in output:
        return float(value)
    kind, bits, fraction_bits = re.fullmatch(r"([us])(\d+)(?:f(-?\d+))?", output["format"]).groups("0")
    step, min_word = Fraction(2) ** -int(fraction_bits), -(2 ** (int(bits) - 1)) if kind == "s" else 0
    return float(step * min(max(math.floor(value / step), min_word), min_word + 2 ** int(bits) - 1))
