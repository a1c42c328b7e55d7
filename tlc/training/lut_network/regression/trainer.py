"""Searches for the regressor with the least squared error within a budget: a LUT network or a weighted sum."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from tlc.data.dataset import Dataset
from tlc.data.input_words import assign_word_codes
from tlc.model.definition import ModelDefinition
from tlc.model.head import ValueOutput
from tlc.model.value_rounding import round_values
from tlc.training.accuracy import evaluate_regressor
from tlc.training.holdout import split_regression_rows
from tlc.training.lut_network.anneal import Annealer
from tlc.training.lut_network.architectures import HeadArchitecture
from tlc.training.lut_network.augmentation import check_image_shape
from tlc.training.lut_network.distillation import Distiller
from tlc.training.lut_network.regression.anneal import SumAnnealer, SumArchitecture, select_sums
from tlc.training.lut_network.regression.teacher import RegressionDistiller, TargetScale
from tlc.training.lut_network.trainer import LutNetworkTrainer, Search
from tlc.training.trainer import TrainedModel
from tlc.training.weighted_sum import WeightedSumSearch

RMSE_TOLERANCE = 1.01  # a smaller weighted sum is preferred up to this ratio of errors


@dataclass(frozen=True)
class LutRegressionTrainer(LutNetworkTrainer):
    def fit(self, dataset: Dataset) -> TrainedModel:
        """The better on validation rows of a LUT network and a weighted sum, which may be a constant."""
        budget, random = self.options.max_luts, np.random.default_rng(self.options.seed)
        assert budget is not None
        if self.options.image_dimensions:
            check_image_shape(self.options.image_dimensions, dataset.features)
        dataset, training, validation = split_regression_rows(assign_word_codes(dataset), random)
        with threadpool_limits(1), ThreadPoolExecutor(os.process_cpu_count()) as executor:
            network = RegressionSearch(self, budget, dataset, training, validation, random, executor).run()
        held_out, sums = validation if len(validation.rows) else training, self._search_sums(training)
        max_rmse = np.inf
        if network:
            max_rmse = (network.validation_metrics or evaluate_regressor(network.model, held_out)).rmse
        area = budget
        while (metrics := evaluate_regressor(sums.fit(area), held_out)).rmse <= max_rmse * RMSE_TOLERANCE:
            model = self._search_sums(dataset).fit(area)
            luts, max_latency = self.meter.measure_luts(model), self.options.max_latency
            if luts <= budget and (max_latency is None or self.meter.estimate_latency(model) <= max_latency):
                if network and metrics.rmse > max_rmse and luts >= (network.luts or 0):
                    break
                return TrainedModel(model, luts=luts, validation_metrics=metrics if held_out is validation else None)
            area = int(min(sums.estimate_area(area) * min(budget / luts, 0.9), area - 1))
        assert network, "a constant takes no LUTs"
        return network

    def _search_sums(self, dataset: Dataset) -> WeightedSumSearch:
        return WeightedSumSearch(dataset, self.options.output_format)


class RegressionSearch(Search):
    smallest_architecture = SumArchitecture(1, 1)

    @cached_property
    def scale(self) -> TargetScale:
        assert self.dataset.targets is not None
        return TargetScale(float(self.dataset.targets.mean()), float(self.dataset.targets.std()) or 1)

    def _create_distiller(self) -> Distiller:
        image_shape = self.options.image_dimensions
        distiller = RegressionDistiller(self.inputs, image_shape, self.teacher, self.random, self.executor)
        distiller.scale = self.scale
        return distiller

    def _select_architectures(self) -> list[SumArchitecture]:
        return select_sums(self.area, self.inputs.fan_in)

    def _create_annealer(self, architecture: HeadArchitecture, max_depth: int) -> Annealer:
        """With an output format, a step that is a power of two needs no multiplier."""
        area = max(self.area - architecture.estimate_area(1, self.inputs.fan_in), 1)
        annealer = SumAnnealer(self.inputs, 1, architecture, area, max_depth, self.random.spawn(1)[0])
        annealer.initialise_scale(self.data, 1 / self.scale.std if self.options.output_format else None)
        return annealer

    def _export(self, annealer: Annealer) -> ModelDefinition:
        assert isinstance(annealer, SumAnnealer)
        (mean, std), output_format = self.scale, self.options.output_format
        step = 2.0 ** round(np.log2(std * annealer.step)) if output_format else std * annealer.step
        model = replace(super()._export(annealer), value_output=ValueOutput(mean + std * annealer.offset, step))
        return round_values(model, output_format).model
