"""Compares an imported model with its source library, in software and in simulated Verilog."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_wine

import tlc
from tests.helpers import reference
from tests.helpers.hardware import read_manifest, run_words
from tlc.api.model import wrap_model
from tlc.data.row_encoding import encode_rows
from tlc.importers.convert import convert_source
from tlc.importers.files import parse_bytes
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import EncodedInputs
from tlc.model.floats import get_float_threshold

SPECIAL_VALUES = (np.nan, np.inf, -np.inf, 0.0, -0.0)
FINITE_SPECIAL_VALUES = (0.0, -0.0)


def import_bytes(content, data=None, trust_pickle=False, missing=None):
    return wrap_model(convert_source(parse_bytes(content, trust_pickle), data, missing=missing).model, None)


def load_real_rows(classes, has_missing=False):
    """Six columns of a real dataset, shifted so that they hold both signs and some zeros."""
    rows, labels = (load_breast_cancer if classes == 2 else load_wine)(return_X_y=True)
    rows = rows[:180, :6] - np.sort(rows[:180, :6], axis=0)[60]
    generator = np.random.default_rng(0)
    rows[generator.random(rows.shape) < 0.05] = 0
    if has_missing:
        rows[generator.random(rows.shape) < 0.1 + 0.2 * (labels[:180, None] == 1)] = np.nan
    return rows, labels[:180]


def make_category_rows():
    """A frame whose class depends on two category columns, neither of them first, and some missing values."""
    generator = np.random.default_rng(0)
    soil, zone = generator.integers(7, size=400), generator.integers(40, size=400)
    frame = pd.DataFrame(
        {
            "depth": generator.normal(size=400),
            "soil": pd.Categorical.from_codes(soil, ["silt", "clay", "sand", "peat", "loam", "marl", "till"]),
            "zone": pd.Categorical(zone * 10),
        }
    )
    labels = np.isin(soil, [0, 3, 4]).astype(int) + ((zone % 3 == 0) & (frame["depth"].to_numpy() > -0.5))
    frame.loc[generator.random(400) < 0.15 * labels, "soil"] = np.nan
    return frame, labels


def make_boundary_rows(model, rows, special_values):
    """Rows that reach each split, with its column at the threshold and on the floats around it, or at a special value.

    An incorrect imported threshold sends one of these rows to the wrong branch.
    """
    evaluator, boundary_rows = ModelEvaluator(model), []
    matrix = evaluator.build_term_matrix(EncodedInputs.from_rows(model.features, rows))
    rows_by_unit = {}
    for tree in model.trees:
        for index, row_indices in evaluator.walk_tree(tree, matrix):
            rows_by_unit.setdefault(getattr(tree.nodes[index], "unit", None), []).extend(row_indices[[0, -1]])
    for unit_index, unit in enumerate(model.units):
        if comparison := get_float_threshold(unit, model.features):
            neighbours = [
                np.nextafter(comparison.threshold, toward, dtype=dtype)
                for toward in (-np.inf, np.inf)
                for dtype in (np.float32, np.float64)
            ]
            halfway = (
                comparison.threshold + float(neighbours[2])
            ) / 2  # where a cast to float32 rounds to the next value
            values = [
                comparison.threshold,
                *neighbours,
                halfway,
                np.nextafter(halfway, -np.inf),
                np.nextafter(halfway, np.inf),
            ]
            values = [value for value in map(float, values) if abs(value) < 1e38 or np.inf in special_values]
            for value in (*values, *special_values):
                for row in rows_by_unit.get(unit_index, [0])[:3]:
                    boundary_rows.append(rows[row].copy())
                    boundary_rows[-1][comparison.feature] = value
    return np.array(boundary_rows)


def simulate_labels(model, rows, directory, **options):
    """The labels that the emitted Verilog gives. `rows` is a frame or a matrix."""
    build = tlc.compile(model, "verilog", directory, pipeline=0, **options)
    manifest, names = read_manifest(directory), [feature.name for feature in model.features]
    table = pd.DataFrame(rows).astype(object).set_axis(names, axis=1)
    for feature in model.features:
        if hasattr(feature, "categories"):
            table[feature.name] = table[feature.name].map(
                lambda cell: str(int(cell)) if isinstance(cell, float) else str(cell), na_action="ignore"
            )
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    classes = run_words(directory, [reference.encode_row(manifest, record) for record in records])
    return np.array(model.classes)[classes], build


def assert_same_labels(model, predict, rows, directory, special_values=SPECIAL_VALUES, scores=None):
    """On real rows no label may differ. On generated rows one may, if `scores` shows a near-tie."""
    with np.errstate(over="ignore", invalid="ignore"):
        boundary_rows = make_boundary_rows(model, rows, special_values) if isinstance(rows, np.ndarray) else []
        all_rows = np.vstack([rows, boundary_rows]) if len(boundary_rows) else rows
        expected = np.asarray(predict(all_rows))
    assert len(set(expected.tolist())) > 1
    software = model.predict(all_rows)
    hardware, build = simulate_labels(model, all_rows, directory)
    assert build.manifest.fidelity.exact
    assert hardware.tolist() == software.tolist()
    differing = np.flatnonzero(software != expected)
    assert (differing >= len(rows)).all()
    if len(differing):
        assert scores, all_rows[differing]
        top = np.sort(scores(all_rows[differing]), axis=1)
        assert (top[:, -1] - top[:, -2] <= model.origin.near_tie).all()
    return all_rows


def assert_same_scores(model, scores, rows):
    """Labels hide most of an ensemble's splits, since other trees outvote them; the gaps between scores do not."""
    evaluator = ModelEvaluator(model)
    matrix = evaluator.build_term_matrix(EncodedInputs.from_rows(model.features, encode_rows(model.features, rows)))
    votes = evaluator.compute_votes(matrix)
    with np.errstate(over="ignore", invalid="ignore"):
        source_scores = np.asarray(scores(rows), dtype=float)
    gaps = source_scores[:, None] if source_scores.ndim == 1 else source_scores[:, 1:] - source_scores[:, :1]
    # The base of two classes is rounded to an integer vote, which changes no label.
    tolerance = model.origin.score_per_vote * (len(model.classes) == 2)
    assert (
        np.abs((votes[:, 1:] - votes[:, :1]) * model.origin.score_per_vote - gaps).max()
        <= model.origin.near_tie + tolerance
    )
