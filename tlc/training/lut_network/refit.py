"""Refits the contents of a LUT network to new rows. Its inputs, wiring and votes stay as they are."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from tlc.data.dataset import Dataset
from tlc.model.definition import ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import EncodedInputs, Feature, NumberFeature
from tlc.support.arrays import Floats
from tlc.support.errors import InputError
from tlc.support.messages import quote_value
from tlc.support.progress import show_progress
from tlc.training.accuracy import evaluate_model
from tlc.training.lut_network.contents import ContentsSearch
from tlc.training.lut_network.distillation import DistillationSet, Distiller
from tlc.training.lut_network.encoding import Encoder, Matrix
from tlc.training.lut_network.inputs import PrimaryInputs
from tlc.training.lut_network.simd import WORD
from tlc.training.lut_network.teacher import Ensemble
from tlc.training.lut_network.validation import split_dataset
from tlc.training.operating_point import swap_classes
from tlc.training.trainer import TrainedModel

SWEEP_COUNT = 20
MIN_BATCH_SIZE, MAX_BATCH_SIZE = 1 << 12, 1 << 16  # the noise of the first, small batches escapes local optima
SET_SIZE = 3 * MAX_BATCH_SIZE // 2
FINAL_SHARPENING = 1.5  # brings the objective closer to the accuracy
FLIP_PENALTY = 0.05  # in rows


class _UnitInputs(PrimaryInputs):
    """The units of an existing model, as the primary inputs."""

    def __init__(self, encoder: Encoder, model: ModelDefinition) -> None:
        self.encoder, self.evaluator = encoder, ModelEvaluator(model)

    def pack_rows(self, matrix: Matrix) -> NDArray[np.uint64]:
        evaluator, model = self.evaluator, self.evaluator.model
        inputs = EncodedInputs.from_rows(model.features, self.encoder.decode_rows(matrix))
        terms = inputs.build_term_matrix(evaluator.terms)
        outputs = np.array([evaluator.evaluate_unit(unit, terms) for unit in range(len(model.units))], bool)
        return np.packbits(outputs.reshape(-1, len(matrix)), axis=1).view(np.uint64)


@dataclass(frozen=True)
class ContentsTrainer:
    """A `Trainer` for data sets that have the features of `reference`, and its classes in their order or reversed."""

    reference: ModelDefinition
    seed: int

    def fit(self, dataset: Dataset) -> TrainedModel:
        model = self.reference if dataset.classes == self.reference.classes else swap_classes(self.reference)
        model = replace(model, features=tuple(map(_update_range, model.features, dataset.rows.T, strict=True)))
        random = np.random.default_rng(self.seed)
        _, training, validation = split_dataset(replace(dataset, features=model.features), random)
        with threadpool_limits(1), ThreadPoolExecutor(os.process_cpu_count()) as executor:
            distiller = Distiller(_UnitInputs(Encoder(training), model), None, None, random, executor)
            distiller.ensemble = Ensemble(training.rows.size, random, is_quick=True)
            distiller.fit(training)
            distiller.tune(validation)
            model = _search_contents(model, distiller.generate_set(SET_SIZE), random)
        if not len(validation.labels):
            return TrainedModel(model)
        evaluation = evaluate_model(model, validation)
        return TrainedModel(model, evaluation.accuracy, evaluation.compute_recall(model))


def _update_range(feature: Feature, values: Floats) -> Feature:
    """The interval is part of the circuit, but the training range within it follows the rows."""
    if not isinstance(feature, NumberFeature):
        return feature
    if not feature.code:
        raise InputError(f"`like` needs a network from `max_luts`, but feature {quote_value(feature.name)} has no code")
    values = np.clip(values[~np.isnan(values)], feature.low, feature.high)
    if not (feature.word and len(values)):
        return feature
    return replace(feature, training_range=(float(values.min()), float(values.max())))


def _search_contents(model: ModelDefinition, data: DistillationSet, random: np.random.Generator) -> ModelDefinition:
    search = ContentsSearch(model, random)
    with show_progress("Refitting the contents", SWEEP_COUNT, " sweeps") as step:
        for progress in (np.linspace(0, 1, SWEEP_COUNT) ** 2).tolist():
            word_count = math.ceil(MIN_BATCH_SIZE * (MAX_BATCH_SIZE / MIN_BATCH_SIZE) ** progress / WORD)
            start = int(random.integers(data.row_count // WORD - word_count + 1))
            units = np.unpackbits(np.ascontiguousarray(data.bits[:, start:][:, :word_count]).view(np.uint8), axis=1)
            rows = slice(start * WORD, (start + word_count) * WORD)
            targets = np.zeros((len(model.classes), word_count * WORD), np.float32)
            np.put_along_axis(targets, data.labels[:, rows], data.targets[:, rows], axis=0)
            search.run_sweep(units, targets, 1 + (FINAL_SHARPENING - 1) * progress, FLIP_PENALTY)
            step.update()
    return search.export_model()
