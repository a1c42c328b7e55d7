"""Logic shared by XGBoost and LightGBM: integer category codes, and classes from a `Booster`'s output."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tlc.importers.source import CategoricalSplit, Categories, CategoryCodes, Node
from tlc.support.limits import MAX_CATEGORIES, check_count


def index_category_codes(
    trees: list[list[Node]], get_known_codes: Callable[[int], Iterable[int]], names: Categories
) -> Categories:
    """Returns the categories by column, and replaces the codes in `trees` with indices into them.

    `get_known_codes` gives a column's codes besides those in splits. The columns in `names` need no conversion.
    A code is its own index where `MAX_CATEGORIES` allows, so that the bus takes the user's codes as they are.
    """
    splits: dict[int, list[tuple[list[Node], int, CategoricalSplit]]] = defaultdict(list)
    for nodes in trees:
        for index, node in enumerate(nodes):
            if isinstance(node, CategoricalSplit) and node.column not in names:
                splits[node.column].append((nodes, index, node))
    categories = dict(names)
    for column, column_splits in splits.items():
        codes = {0, *get_known_codes(column)}.union(*(split.members for _, _, split in column_splits))
        if max(codes) < MAX_CATEGORIES:
            codes.update(range(max(codes)))
        check_count(len(codes), MAX_CATEGORIES, f"categories in column {column}")
        indices = {code: index for index, code in enumerate(sorted(codes, key=lambda code: (code < 0, code)))}
        for nodes, index, split in column_splits:
            nodes[index] = split._replace(members=frozenset(indices[code] for code in split.members))
        categories[column] = CategoryCodes(map(str, indices))
    return categories


def predict_classes(predict: Callable[[Any], np.ndarray], class_count: int, rows: Any) -> np.ndarray:
    """`predict` returns a score per class, the probability of class 1, a class index, or a regressor's value."""
    output = predict(rows)
    if not class_count:
        return output
    return output.argmax(axis=1) if output.ndim == 2 else (output > 0.5 if class_count == 2 else output).astype(int)
