"""The rows that a network learns from: many augmented rows, labelled by a teacher and stored as bits.

A LUT has 64 free entries, so a network would memorise the training rows themselves.
"""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tlc.data.dataset import Dataset
from tlc.support.arrays import Ints
from tlc.support.progress import show_progress
from tlc.training.lut_network.augmentation import DEFAULT_AUGMENTATION, Augmenter, ImageShape
from tlc.training.lut_network.encoding import Encoder, Matrix
from tlc.training.lut_network.inputs import PrimaryInputs
from tlc.training.lut_network.teacher import Ensemble
from tlc.training.trainer import Teacher

ROW_CHUNK_SIZE = 1 << 13
STRENGTHS = (0.5, 0.65, 0.8, 1, 1.25, 1.6, 2)  # factors on the default augmentation
SMALL_DATASET_STRENGTH = 1.6  # where there are no validation rows
TOLERANCE = 2  # standard errors by which augmented rows may be harder than validation rows
EXTREME_FRACTION = 0.01  # of the rows get one feature at an end of its range
OUT_OF_RANGE_PROBABILITY = 0.5  # that a value at an end of its range is moved past it, within the code's interval


class DistillationSet(NamedTuple):
    bits: NDArray[np.uint64]  # by primary input and word
    labels: NDArray[np.int16]  # by rank and row: the two likeliest classes
    targets: NDArray[np.float32]  # by rank and row: their probabilities

    @property
    def row_count(self) -> int:
        return self.labels.shape[1]


class Distiller:
    def __init__(
        self,
        inputs: PrimaryInputs,
        image_shape: ImageShape | None,
        teacher: Teacher | None,
        random: np.random.Generator,
        executor: Executor,
    ) -> None:
        """`teacher` is the user's. It has as much weight as the ensemble, or as an image's own label."""
        self.inputs, self.image_shape, self.teacher = inputs, image_shape, teacher
        self.random, self.executor = random, executor
        self.ensemble: Ensemble | None = None
        self.strength = 1.0 if image_shape else SMALL_DATASET_STRENGTH

    def fit(self, dataset: Dataset) -> None:
        """Takes `dataset` as the rows to augment. A distorted image keeps its label, so it needs no ensemble."""
        with show_progress("Training the teacher"):
            self.augmenter = Augmenter(dataset, self.inputs.encoder, self.image_shape, self.random)
            if not self.image_shape:
                self.ensemble = self.ensemble or self._create_ensemble(dataset)
                self.ensemble.fit(self.augmenter, self.executor)

    def tune(self, validation: Dataset) -> None:
        """Selects the ensemble's weights, then the strength at which augmented rows are as hard as `validation`.

        Weaker augmentation lets a network memorise the training rows. Stronger spends LUTs where no real row lies.
        """
        if not (self.ensemble and len(validation.labels)):
            return
        self.ensemble.select_weights(validation)
        errors = self.ensemble.estimate_errors(self.inputs.encoder.encode_rows(validation.rows))
        limit = np.average(errors, weights=validation.weights) + TOLERANCE * errors.std() / np.sqrt(len(errors))
        for strength in reversed(STRENGTHS):
            self.strength = strength
            rows, _ = self.augmenter.sample_rows(ROW_CHUNK_SIZE, DEFAULT_AUGMENTATION.scale(strength), self.random)
            if self.ensemble.estimate_errors(rows).mean() <= limit:
                break

    def generate_set(self, row_count: int) -> DistillationSet:
        """At least `row_count` new rows."""
        generators, chunks = self.random.spawn(-(-row_count // ROW_CHUNK_SIZE)), []
        with show_progress("Labelling augmented rows", len(generators), " chunks") as step:
            for chunk in self.executor.map(self._generate_chunk, generators):
                chunks.append(chunk)
                step.update()
        return DistillationSet(*map(np.hstack, zip(*chunks, strict=True)))

    def _create_ensemble(self, dataset: Dataset) -> Ensemble:
        return Ensemble(dataset.rows.size, self.random)

    def _generate_chunk(self, random: np.random.Generator) -> DistillationSet:
        encoder = self.augmenter.encoder
        rows, origins = self.augmenter.sample_rows(ROW_CHUNK_SIZE, DEFAULT_AUGMENTATION.scale(self.strength), random)
        ends, columns = np.nonzero(encoder.ranges != encoder.intervals)
        if len(columns):
            picks = random.integers(len(columns), size=int(EXTREME_FRACTION * len(rows)))
            indices = random.integers(len(rows), size=len(picks))
            rows[indices, columns[picks]] = encoder.ranges[ends[picks], columns[picks]]
        labels, targets = self._label_rows(rows, origins)
        _move_out_of_range(rows, encoder, random)
        return DistillationSet(np.ascontiguousarray(self.inputs.pack_rows(rows)), labels, targets)

    def _label_rows(self, rows: Matrix, origins: Ints) -> tuple[NDArray[np.int16], NDArray[np.float32]]:
        dataset, encoder = self.augmenter.dataset, self.augmenter.encoder
        if self.ensemble:
            probabilities = self.ensemble.predict_proba(rows)
        else:
            probabilities = (dataset.labels[origins, None] == np.arange(len(dataset.classes))).astype(np.float32)
        if self.teacher:
            probabilities += self.teacher(encoder.decode_rows(rows))
        labels, targets = np.empty((2, len(rows)), np.int16), np.empty((2, len(rows)), np.float32)
        for rank in range(2):
            labels[rank] = probabilities.argmax(axis=1)
            targets[rank] = probabilities[np.arange(len(rows)), labels[rank]]
            probabilities[np.arange(len(rows)), labels[rank]] = -1
        return labels, targets / targets.sum(axis=0)


def _move_out_of_range(rows: Matrix, encoder: Encoder, random: np.random.Generator) -> None:
    """The circuit does not clamp inside a code's interval, so the network learns to."""
    for limits, ends in zip(encoder.ranges, encoder.intervals, strict=True):
        is_movable = (limits != ends) & (encoder.ranges[0] < encoder.ranges[1])
        indices, columns = np.divmod(np.flatnonzero(rows == np.where(is_movable, limits, np.nan)), len(limits))
        fractions = random.random(len(indices)) * (random.random(len(indices)) < OUT_OF_RANGE_PROBABILITY)
        rows[indices, columns] += np.trunc(fractions * (ends - limits)[columns]).astype(np.float32)
