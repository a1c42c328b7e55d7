"""The output head: how leaves and truth tables combine into class scores, and how the scores give the prediction."""

from dataclasses import dataclass
from typing import Literal

from tlc.support.arrays import Ints

type Aggregation = Literal[
    "single_tree",  # the class of the one leaf that is reached scores 1, so the scores are one-hot
    "vote_count",  # each tree adds 1 to its leaf's class, and each truth table adds its `votes`
    "score_sum",  # each tree adds its leaf's `votes`, which are fixed-point scores
]


VALUE_SCORE_NAME = "value"  # a regressor has no classes, and one score of this name


@dataclass(frozen=True)
class ValueOutput:
    """A regressor's value is `offset + step * score`, where `score` is the total of its votes."""

    offset: float
    step: float  # positive
    sum_unit: int | None = None  # a unit with integer weights on codes and categories, whose sum is added to the score
    format: str | None = None  # a fixed-point format, to which the value is rounded down and saturated


@dataclass(frozen=True)
class OutputHead:
    aggregation: Aggregation
    class_count: int  # 0 for a regressor

    @property
    def is_regression(self) -> bool:
        return not self.class_count

    @property
    def is_binary_score(self) -> bool:
        """Whether one signed score, that of class 1 minus that of class 0, stands for both classes."""
        return self.aggregation == "score_sum" and self.class_count == 2

    def select_classes(self, scores: Ints) -> Ints:
        """Return the class index for each row of `scores`: that of the highest score, the lowest index in a tie.

        A regressor gives its score instead, so that two predictions are equal exactly where these integers are.
        """
        return scores[:, 0] if self.is_regression else scores.argmax(axis=1)
