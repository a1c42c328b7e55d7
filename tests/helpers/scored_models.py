"""A small random classifier of each kind, and every row of its inputs."""

from random import Random

import numpy as np

from tests.helpers.models import make_document, make_integer_feature

FEATURES = [make_integer_feature("a", 0, 7), make_integer_feature("b", 0, 7)]
ROWS = np.array([(a, b) for b in range(8) for a in range(8)])
KINDS = ("tree", "forest", "boosted", "tables", "mixed")


def make_model(kind, class_count=2, positive=None, seed=0):
    random, classes = Random(seed), [f"c{index}" for index in range(class_count)]

    def make_unit():
        return {"weights": {"a": random.choice([-2, 1, 2]), "b": random.choice([-1, 1])}, "bias": random.randint(-5, 3)}

    def make_leaf():
        if kind == "boosted":
            return {"votes": {label: random.randint(-40, 40) for label in classes}}
        counts = {label: random.randint(1, 99) for label in classes}
        shares = {label: count / sum(counts.values()) for label, count in counts.items()}
        return {"class": max(shares, key=shares.get), "shares": shares}

    def make_tree():
        branches = [make_unit() | {"true": 2 * index + 1, "false": 2 * index + 2} for index in range(7)]
        return {"nodes": branches + [make_leaf() for _ in range(8)]}

    document = make_document(FEATURES, [], classes)
    document["trees"] = [make_tree() for _ in range({"tree": 1, "tables": 0}.get(kind, 3))]
    if kind in ("tables", "mixed"):
        document["units"] = [make_unit() for _ in range(6)]
        document["tables"] = [
            {"inputs": random.sample(range(6), 4), "cells": f"{random.getrandbits(16):x}", "votes": {label: weight}}
            for label in classes
            for weight in (1, 2, -1, 3)
        ]
    if positive is not None:
        document |= {"version": 2, "operating_point": {"positive": classes[positive]}}
    return document
