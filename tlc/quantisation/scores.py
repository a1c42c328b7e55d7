"""Limits the width of an ensemble's scores by dropping their low bits."""

from dataclasses import replace

from tlc.model.definition import ModelDefinition
from tlc.model.scores import NormalisedScores, TreeScores


def limit_score_bits(model: ModelDefinition, bits: int | None) -> ModelDefinition:
    """Makes every class score fit a signed integer of `bits`. Returns `model` itself if all already fit."""
    if (
        bits is None
        or model.head.aggregation != "score_sum"
        or (scores := NormalisedScores.from_model(model)).bits <= bits
    ):
        return model
    shift = scores.bits - bits
    while (coarse := _shift_scores(scores, shift)).bits > bits:
        shift += 1
    origin = model.origin and replace(model.origin, score_per_vote=model.origin.score_per_vote * 2**shift)
    return replace(coarse.apply_to_model(model), origin=origin)


def _shift_scores(scores: NormalisedScores, shift: int) -> NormalisedScores:
    def round_votes(votes: int) -> int:
        return votes + (1 << shift - 1) >> shift

    addends = [
        [TreeScores(tree, {leaf: round_votes(count) for leaf, count in votes.items()}) for tree, votes in class_addends]
        for class_addends in scores.addends
    ]
    if len(addends) == 2:  # the threshold rounds so that an integer score compares with it as before
        return NormalisedScores(addends, [scores.bases[0] >> shift, -(-scores.bases[1] >> shift)], 0)
    return NormalisedScores(addends, list(map(round_votes, scores.bases)), round_votes(scores.offset))
