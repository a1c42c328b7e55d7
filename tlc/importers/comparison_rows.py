"""Generates the rows on which an imported model is compared with its source."""

import math
from collections import defaultdict

import numpy as np

from tlc.importers.source import AxisSplit, CategoricalSplit, Node, NumericSplit, SourceModel
from tlc.importers.thresholds import find_float_thresholds
from tlc.model.definition import ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import CategoryFeature, Feature, NumberFeature
from tlc.support.arrays import Floats

MIN_ROW_COUNT, MAX_ROW_COUNT = 512, 4096
MAX_ELEMENT_COUNT = 1 << 22
ROWS_PER_LEAF = 4
MISSING_PROBABILITY = 0.1
MAX_MAGNITUDE = 1e30  # scikit-learn rejects values that overflow float32
BISECTION_COUNT = 6

DecisionPath = list[tuple[AxisSplit, bool]]  # from the root: each split, and whether the row takes its true branch


def generate_rows(model: ModelDefinition, source: SourceModel) -> Floats:
    """Encoded rows that are valid inputs of `model`. The same model always gives the same rows."""
    generator = np.random.default_rng(0)
    max_row_count = int(np.clip(MAX_ELEMENT_COUNT // source.column_count, 1, MAX_ROW_COUNT))
    if source.is_oblique:
        return _generate_oblique_rows(model, min(2 * MIN_ROW_COUNT, max_row_count), generator)
    paths = _sample_paths(source, max_row_count, generator)
    neighbours = _find_threshold_neighbours(source, model, paths)
    candidates: dict[int, set[float]] = defaultdict(lambda: {0.0})
    for split, pair in neighbours.items():
        candidates[split.column].update(pair)
    row_count = min(max(ROWS_PER_LEAF * len(paths), MIN_ROW_COUNT), max_row_count)
    free_row_count = max([row_count // 4, *map(len, source.categories.values())])  # no path overwrites these
    rows = np.column_stack(
        [
            _draw_column(feature, sorted(candidates[column]), free_row_count, row_count, generator)
            for column, feature in enumerate(model.features)
        ]
    )
    for index, row in enumerate(rows[free_row_count:] if paths else ()):
        _follow_path(row, paths[index % len(paths)], model, neighbours, generator)
    return rows


def _sample_paths(source: SourceModel, max_count: int, generator: np.random.Generator) -> list[DecisionPath]:
    """The paths to a uniform sample of all the trees' leaves."""
    leaves: list[tuple[list[Node], dict[int, int], int]] = []
    for nodes in source.trees:
        parents, queue = {0: 0}, [0]
        for index in queue:
            if isinstance(node := nodes[index], AxisSplit):
                children = [child for child in {node.true, node.false} if child not in parents]
                parents |= dict.fromkeys(children, index)
                queue += children
            else:
                leaves.append((nodes, parents, index))
    paths = []
    for leaf_index in generator.permutation(len(leaves))[:max_count]:
        nodes, parents, index = leaves[leaf_index]
        path: DecisionPath = []
        while index:
            split = nodes[parents[index]]
            assert isinstance(split, AxisSplit)
            path.append((split, split.true == index))
            index = parents[index]
        paths.append(path[::-1])
    return paths


def _find_threshold_neighbours(
    source: SourceModel, model: ModelDefinition, paths: list[DecisionPath]
) -> dict[NumericSplit, tuple[float, float]]:
    """For each split with a finite threshold, the adjacent input values that take its false and its true branch."""
    splits = list(dict.fromkeys(split for path in paths for split, _ in path if isinstance(split, NumericSplit)))
    neighbours: dict[NumericSplit, tuple[float, float]] = {}
    for split, value in zip(splits, find_float_thresholds(source.steps, splits, "float64"), strict=True):
        feature = model.features[split.column]
        if not isinstance(feature, NumberFeature) or not abs(value) < MAX_MAGNITUDE:
            continue
        if feature.integer:
            neighbours[split] = (math.floor(value), math.floor(value) + 1.0)
        else:
            neighbours[split] = (value, math.nextafter(value, math.inf))
    return neighbours


def _draw_column(
    feature: Feature, candidates: list[float], free_row_count: int, row_count: int, generator: np.random.Generator
) -> Floats:
    """The first `free_row_count` values hold every category."""
    values = np.arange(len(feature.categories)) if isinstance(feature, CategoryFeature) else np.array(candidates)
    column = generator.choice(values if len(values) else [np.nan], free_row_count + row_count).astype(float)
    if feature.missing:
        column[generator.random(len(column)) < MISSING_PROBABILITY] = np.nan
    if isinstance(feature, CategoryFeature):
        column[: len(values)] = generator.permutation(values)
    return column


def _follow_path(
    row: Floats,
    path: DecisionPath,
    model: ModelDefinition,
    neighbours: dict[NumericSplit, tuple[float, float]],
    generator: np.random.Generator,
) -> None:
    """Changes each value of `row` that would leave `path`, to a value on the threshold or to an allowed category."""
    allowed: dict[int, frozenset[int]] = {}
    for split, is_true in path:
        column, feature = split.column, model.features[split.column]
        value = row[column]
        if math.isnan(value) and split.default_branch == is_true:
            continue
        if isinstance(split, CategoricalSplit) and isinstance(feature, CategoryFeature):
            codes = allowed[column] if column in allowed else frozenset(range(len(feature.categories)))
            allowed[column] = codes = codes & split.members if is_true else codes - split.members
            if value not in codes:
                row[column] = list(codes)[generator.integers(len(codes))] if codes else np.nan
        elif isinstance(split, NumericSplit) and split in neighbours:
            below, above = neighbours[split]
            if not (value >= above if is_true else value <= below):
                row[column] = above if is_true else below
        elif feature.missing and split.default_branch == is_true:  # the split separates missing values from all numbers
            row[column] = np.nan


def _generate_oblique_rows(model: ModelDefinition, row_count: int, generator: np.random.Generator) -> Floats:
    """Uniform rows within the features' ranges, and rows that bisection has moved towards a class boundary."""
    features = [
        feature if isinstance(feature, NumberFeature) else NumberFeature("", 0, len(feature.categories) - 1, True)
        for feature in model.features
    ]
    lows, highs = np.clip([(feature.low, feature.high) for feature in features], -MAX_MAGNITUDE, MAX_MAGNITUDE).T
    is_integer, evaluator = [feature.integer for feature in features], ModelEvaluator(model)

    def round_integers(rows: Floats) -> Floats:
        return np.where(is_integer, rows.round(), rows)

    uniform = round_integers(generator.uniform(lows, highs, (row_count, len(features))))
    is_missing = generator.random(uniform.shape) < MISSING_PROBABILITY
    uniform[is_missing & [feature.missing for feature in model.features]] = np.nan
    if not model.classes:
        return uniform
    classes = evaluator.classify_rows(uniform)
    pairs = np.flatnonzero(classes[:-1] != classes[1:])
    inside, outside = uniform[pairs], uniform[pairs + 1]
    for _ in range(BISECTION_COUNT):
        midpoints = round_integers((inside + outside) / 2)
        is_inside = (evaluator.classify_rows(midpoints) == classes[pairs])[:, None]
        inside, outside = np.where(is_inside, midpoints, inside), np.where(is_inside, outside, midpoints)
    return np.vstack([uniform, inside, outside])
