"""Searches for the most accurate network within a budget: screens several, anneals the best, and synthesises it."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, cycle, islice
from operator import methodcaller

import numpy as np
from threadpoolctl import threadpool_limits

from tlc.data.dataset import Dataset
from tlc.data.input_words import assign_word_codes
from tlc.model.definition import Leaf, ModelDefinition, Tree
from tlc.model.metrics import RegressionMetrics
from tlc.support.errors import InputError
from tlc.support.fpga import FAMILY_LUT_INPUTS
from tlc.support.progress import show_progress
from tlc.training.accuracy import Evaluation, evaluate_model, evaluate_regressor
from tlc.training.holdout import MAX_VALIDATION_ROWS
from tlc.training.lut_network.anneal import SHRINK_END, Annealer
from tlc.training.lut_network.architectures import DECODER_ARCHITECTURE, HeadArchitecture, select_architectures
from tlc.training.lut_network.augmentation import check_image_shape
from tlc.training.lut_network.distillation import Distiller
from tlc.training.lut_network.encoding import Encoder
from tlc.training.lut_network.export import export_model
from tlc.training.lut_network.inputs import PrimaryInputs
from tlc.training.lut_network.validation import split_dataset, upweight_separable_classes
from tlc.training.options import TrainOptions
from tlc.training.trainer import CircuitMeter, Teacher, TrainedModel

MAX_AREA = 8000
MIN_USEFUL_AREA, ROWS_PER_USEFUL_LUT = 32, 2  # a larger network could only learn the teacher's noise
VISIT_COUNT = 24_000  # to a LUT, in one schedule at effort 1
MIN_SWEEP_COUNT, MAX_SWEEP_COUNT = 50, 120
SCREENING_END = 0.7  # of the schedule. Batches are small until then, so this part is cheap
SCREENED_AREA, MAX_CANDIDATE_COUNT = 400, 12  # small networks depend more on their start, so more are screened
CANDIDATES_PER_SURVIVOR = 5
MIN_SET_SIZE, MAX_SET_SIZE, SET_ROWS_PER_LUT = 1 << 18, 1 << 21, 2048
MAX_SET_ROWS_PER_ROW, MAX_SET_BITS = 256, 1 << 32
EVALUATION_SET_SIZE = 1 << 15
DEPTH_PROBE_SWEEP_COUNT = 12
MAX_UNUSED_FRACTION = 0.06  # of the budget


@dataclass(frozen=True)
class LutNetworkTrainer:
    options: TrainOptions
    meter: CircuitMeter
    teacher: Teacher | None = None

    @property
    def search_type(self) -> type[Search]:
        return Search

    def fit(self, dataset: Dataset) -> TrainedModel:
        """The most accurate model found within `max_luts` and `max_latency`. Raises `InputError` if none fits."""
        budget, random = self.options.max_luts, np.random.default_rng(self.options.seed)
        assert budget is not None
        if self.options.image_dimensions:
            check_image_shape(self.options.image_dimensions, dataset.features)
        dataset = assign_word_codes(dataset)
        split = split_dataset(dataset, random)
        # Each task has its own generator and one BLAS thread, so the result does not depend on the core count.
        with threadpool_limits(1), ThreadPoolExecutor(os.process_cpu_count()) as executor:
            if result := self.search_type(self, budget, *split, random, executor).run():
                return result
        majority_class = int(np.bincount(dataset.labels, dataset.weights).argmax())
        tree = Tree((Leaf(majority_class),))
        model = ModelDefinition(dataset.features, dataset.classes, (), (tree,), label=dataset.label)
        if (luts := self.meter.measure_luts(model)) > budget:
            raise InputError(f"`max_luts` is {budget}, but even a constant model takes {luts} LUTs")
        return _make_result(model, luts, _validate_model(model, split[2]))


class Search:
    smallest_architecture = DECODER_ARCHITECTURE

    def __init__(
        self,
        trainer: LutNetworkTrainer,
        budget: int,
        dataset: Dataset,
        training: Dataset,
        validation: Dataset,
        random: np.random.Generator,
        executor: Executor,
    ) -> None:
        self.options, self.meter, self.teacher = trainer.options, trainer.meter, trainer.teacher
        self.dataset, self.training, self.validation = dataset, training, validation
        self.random, self.executor, self.budget = random, executor, budget
        self.area = min(budget, MAX_AREA, max(len(dataset.labels) // ROWS_PER_USEFUL_LUT, MIN_USEFUL_AREA))
        self.encoder = Encoder(training)

    def run(self) -> TrainedModel | None:
        """None where no network fits, or there is nothing to learn."""
        options, encoder = self.options, self.encoder
        self.inputs = PrimaryInputs(encoder, encoder.encode_rows(self.training.rows), FAMILY_LUT_INPUTS[options.family])
        if len(self.inputs.items) == 1 or not np.ptp(self.training.labels):
            return None
        set_size = np.clip(SET_ROWS_PER_LUT * self.area, MIN_SET_SIZE, MAX_SET_SIZE) * options.effort**0.5
        max_size = min(MAX_SET_ROWS_PER_ROW * len(self.dataset.labels), MAX_SET_BITS // len(self.inputs.items))
        set_size = int(min(set_size, max_size))
        distiller = self._create_distiller()
        distiller.fit(upweight_separable_classes(self.training, options.seed))
        distiller.tune(self.validation)
        self.data = distiller.generate_set(set_size)
        self.evaluation_set = distiller.generate_set(min(set_size, EVALUATION_SET_SIZE))

        candidates = self._create_candidates()
        self._anneal(candidates, 0, SCREENING_END, "Screening circuits")
        candidates.sort(key=self._score_candidate, reverse=True)
        survivors = candidates[: 1 + math.ceil((len(candidates) - 2) / CANDIDATES_PER_SURVIVOR)]
        for survivor in survivors:  # the compiler knows the head's area better than `estimate_area` does
            head_area = self.meter.estimate_luts(self._export(survivor)) - survivor.current_area
            area = int(np.clip(self.area - head_area, survivor.area * 3 // 4, survivor.area * 9 // 8))
            survivor.resize(area)
        self._anneal(survivors, SCREENING_END, SHRINK_END, "Shrinking the circuit")
        evaluations = {survivor: _validate_model(self._export(survivor), self.validation) for survivor in survivors}
        if len(self.validation.labels):
            del self.data  # before its replacement is allocated
            distiller.fit(upweight_separable_classes(self.dataset, options.seed))
            self.data = distiller.generate_set(set_size)
        self._anneal(survivors, SHRINK_END, 1, "Finishing the circuit")
        list(self.executor.map(methodcaller("finish", self.data), survivors))
        survivors.sort(key=methodcaller("compute_agreement", self.evaluation_set), reverse=True)
        for annealer in [*survivors, *candidates[len(survivors) :], self._create_stump()]:
            if fitted := self._fit_budget(annealer):
                # The final model has seen the validation rows, but fitting the budget may have made it worse.
                results = filter(None, [evaluations.get(annealer), _validate_model(fitted[0], self.validation)])
                return _make_result(*fitted, min(results, key=_get_score, default=None))
        return None

    def _create_distiller(self) -> Distiller:
        return Distiller(self.inputs, self.options.image_dimensions, self.teacher, self.random, self.executor)

    def _select_architectures(self) -> Sequence[HeadArchitecture]:
        return select_architectures(self.area, len(self.dataset.classes), self.inputs.fan_in)

    def _create_candidates(self) -> list[Annealer]:
        depths = {architecture: self._find_max_depth(architecture) for architecture in self._select_architectures()}
        if not any(depths.values()):
            depths = {self.smallest_architecture: self._find_max_depth(self.smallest_architecture)}
        feasible = [architecture for architecture in depths if depths[architecture]]
        candidate_count = max(min(SCREENED_AREA // self.area, MAX_CANDIDATE_COUNT), len(feasible))
        return [self._create_annealer(head, depths[head]) for head in islice(cycle(feasible), candidate_count)]

    def _create_annealer(self, architecture: HeadArchitecture, max_depth: int) -> Annealer:
        class_count = len(self.dataset.classes)
        area = max(self.area - architecture.estimate_area(class_count, self.inputs.fan_in), 1)
        return Annealer(self.inputs, class_count, architecture, area, max_depth, self.random.spawn(1)[0])

    def _create_stump(self) -> Annealer:
        """A decoder on one input: the smallest network that is not constant."""
        stump = self._create_annealer(self.smallest_architecture, 1)
        stump.network, stump.area = stump.network._replace(fan_in=1), 1
        return stump

    def _find_max_depth(self, architecture: HeadArchitecture) -> int:
        """The depth in LUTs at which a briefly trained network meets `max_latency`, or 0 if none does."""
        depth = architecture.max_depth
        while depth and self.options.max_latency is not None:
            probe = self._create_annealer(architecture, depth)
            for _ in range(DEPTH_PROBE_SWEEP_COUNT):
                probe.anneal(self.data, 0)
            depth = min(depth, probe.depth)
            if self._meets_latency(self._export(probe)):
                break
            depth -= 1
        return depth

    def _meets_latency(self, model: ModelDefinition) -> bool:
        return self.options.max_latency is None or self.meter.estimate_latency(model) <= self.options.max_latency

    def _anneal(self, annealers: list[Annealer], start: float, stop: float, description: str) -> None:
        sweep_count = np.clip(VISIT_COUNT / self.area, MIN_SWEEP_COUNT, MAX_SWEEP_COUNT) * self.options.effort
        schedule = np.linspace(start, stop, math.ceil((stop - start) * sweep_count) + 1)[1:].tolist()
        with show_progress(description, len(schedule), " sweeps") as step:
            for progress in schedule:
                list(self.executor.map(methodcaller("anneal", self.data, progress), annealers))
                step.update()
        for annealer in annealers:
            annealer.release_batch()

    def _export(self, annealer: Annealer) -> ModelDefinition:
        return export_model(annealer.network, annealer.head, self.inputs, self.dataset)

    def _score_candidate(self, annealer: Annealer) -> float:
        """Validation accuracy. The fewer the validation rows, the more the teacher's steadier estimate counts."""
        agreement = annealer.compute_agreement(self.evaluation_set)
        if not (evaluation := _validate_model(self._export(annealer), self.validation)):
            return agreement
        weight = len(self.validation.labels) / (len(self.validation.labels) + MAX_VALIDATION_ROWS)
        return (1 - weight) * agreement + weight * _get_score(evaluation)

    def _fit_budget(self, annealer: Annealer) -> tuple[ModelDefinition, int] | None:
        """The model and its synthesised area, resized until that is within the budget and, if it helps, close to it."""
        result = None
        with show_progress("Synthesising", unit=" circuits") as step:
            for attempt in count():
                annealer.finish(self.data)
                model, area = self._export(annealer), annealer.current_area
                if not self._meets_latency(model):
                    break
                luts = self.meter.measure_luts(model)
                step.update()
                if luts <= self.budget:
                    is_area_limited = not attempt and area == annealer.area and self.area == self.budget
                    if not is_area_limited or self.budget - luts <= MAX_UNUSED_FRACTION * self.budget + 1:
                        return model, luts
                    result = model, luts
                    annealer.resize(area + min((self.budget - luts) * 3 // 4, area // 4))
                elif result or area <= annealer.network.root_count:
                    break
                else:
                    excess = math.ceil((luts - self.budget) * min(area / luts * 1.1, 1) * 1.5**attempt)
                    annealer.resize(max(area - excess, area // 2))
        return result


def _validate_model(model: ModelDefinition, validation: Dataset) -> Evaluation | RegressionMetrics | None:
    evaluate = evaluate_regressor if model.value_output else evaluate_model
    return evaluate(model, validation) if len(validation.labels) else None


def _get_score(evaluation: Evaluation | RegressionMetrics) -> float:
    return evaluation.accuracy if isinstance(evaluation, Evaluation) else evaluation.r2


def _make_result(model: ModelDefinition, luts: int, evaluation: Evaluation | RegressionMetrics | None) -> TrainedModel:
    if not isinstance(evaluation, Evaluation):
        return TrainedModel(model, luts=luts, validation_metrics=evaluation)
    return TrainedModel(model, evaluation.accuracy, evaluation.compute_recall(model), luts)
