"""Class probabilities and decision values, from a model's leaves or votes."""

import numpy as np

from tlc.api.notes import warn_notes
from tlc.model.definition import Leaf, ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import EncodedInputs
from tlc.support.arrays import Floats
from tlc.support.errors import InputError


def check_has_scores(model: ModelDefinition) -> None:
    """Raise `InputError` for a regressor, and warn if the scores say no more than the class."""
    if not model.classes:
        raise InputError("`scores` needs a classifier, and this model is a regressor")
    if model.origin and model.head.aggregation == "single_tree":
        leaves = model.trees[0].leaves.values()
        if not any(leaf.class_probabilities for leaf in leaves):
            warn_notes(["this model records its source's classes but not its scores, so each class scores 0 or 1"])


def compute_probabilities(model: ModelDefinition, rows: Floats) -> Floats:
    """Return a column per class.

    A single tree gives its leaf's class fractions, and an imported ensemble the probabilities of its source. A LUT
    network gives the softmax of its votes.
    """
    scores = _compute_scores(model, rows)
    if model.head.aggregation == "single_tree":
        return scores
    differences = scores - scores.max(axis=1, keepdims=True)
    if model.origin and model.origin.score_per_vote and not model.origin.log_odds:
        weights = np.maximum(differences - differences.mean(axis=1, keepdims=True) + 1 / scores.shape[1], 0)
    else:
        weights = np.exp(differences * ((model.origin and model.origin.log_odds_scale) or 1))
    return weights / weights.sum(axis=1, keepdims=True)


def compute_decision_values(model: ModelDefinition, rows: Floats) -> Floats:
    """Return a column per class or, for two classes, the positive class's score minus the other's."""
    scores, positive = _compute_scores(model, rows), model.positive_class
    return scores[:, positive] - scores[:, 1 - positive] if len(model.classes) == 2 else scores


def compute_leaf_probabilities(model: ModelDefinition) -> Floats:
    """Return the class fractions of a single tree's leaves, with a row per node."""
    nodes = model.trees[0].nodes
    probabilities = np.zeros((len(nodes), len(model.classes)))
    for row, node in zip(probabilities, nodes, strict=True):
        if isinstance(node, Leaf):
            fractions = node.normalised_probabilities
            row[list(fractions)] = list(fractions.values())
    return probabilities


def _compute_scores(model: ModelDefinition, rows: Floats) -> Floats:
    if model.value_output:
        raise InputError("a regressor has no class scores or probabilities; `predict` gives its values")
    evaluator = ModelEvaluator(model)
    matrix = evaluator.build_term_matrix(EncodedInputs.from_rows(model.features, rows))
    if model.head.aggregation != "single_tree":
        return evaluator.compute_votes(matrix) * float((model.origin and model.origin.score_per_vote) or 1)
    leaves = np.zeros(len(rows), dtype=np.int64)
    for node_index, row_indices in evaluator.walk_tree(model.trees[0], matrix):  # parents first
        leaves[row_indices] = node_index
    return compute_leaf_probabilities(model)[leaves]
