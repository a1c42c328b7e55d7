"""The scores inside a build's circuit, and their description in the manifest."""

from functools import cached_property

import numpy as np

from tlc.compiler.manifest import ScoreScale, Scoring
from tlc.model.definition import ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import EncodedInputs
from tlc.model.integer_scores import BinaryScore, ClassScores
from tlc.model.scores import compute_score_offset
from tlc.support.arrays import Ints

ROW_CHUNK_SIZE = 4096


class CircuitScores:
    """The words on `scores_o` and `score_o` for a quantised classifier, whether or not its build has those ports."""

    def __init__(self, model: ModelDefinition) -> None:
        self.by_class = ClassScores.from_model(model)
        self.binary = BinaryScore.from_model(model, self.by_class) if len(model.classes) == 2 else None
        self._evaluator = ModelEvaluator(self.by_class.model)

    @cached_property
    def vote_offset(self) -> int:
        """A class's votes minus its field of `scores_o`."""
        return compute_score_offset(self.by_class.model)

    def compute_votes(self, inputs: EncodedInputs) -> Ints:
        """Return a column per class."""
        starts = range(ROW_CHUNK_SIZE, len(inputs.values), ROW_CHUNK_SIZE)
        chunks = map(EncodedInputs, np.split(inputs.values, starts), np.split(inputs.is_missing, starts), strict=True)
        return np.vstack([self._evaluator.compute_votes(self._evaluator.build_term_matrix(chunk)) for chunk in chunks])

    def compute_words(self, inputs: EncodedInputs) -> Ints:
        """Return one column, `score_o`, for two classes, and otherwise a column for each field of `scores_o`."""
        votes = self.compute_votes(inputs)
        return self.binary.convert_votes(votes)[:, None] if self.binary else votes - self.vote_offset

    def to_manifest_entry(self) -> Scoring:
        step, binary = self.by_class.step, self.binary
        by_class = ScoreScale(step * self.vote_offset, step)
        if not binary:
            return Scoring(by_class)
        scale = ScoreScale(step * binary.min_difference, step * binary.divisor)
        return Scoring(by_class, scale, binary.positive, binary.threshold)
