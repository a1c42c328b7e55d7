"""Trains a new model that has the input bus of an existing one."""

from dataclasses import dataclass, replace

import numpy as np

from tlc.data.dataset import Dataset
from tlc.model.definition import ModelDefinition, ThresholdUnit
from tlc.model.features import NumberFeature, Term
from tlc.support.errors import InputError
from tlc.support.messages import quote_value
from tlc.training.trainer import TrainedModel, Trainer


@dataclass(frozen=True)
class SameBusTrainer:
    """The bus has a field for each feature that a unit reads, so `trainer` gets just those of `reference`."""

    trainer: Trainer
    reference: ModelDefinition

    def fit(self, dataset: Dataset) -> TrainedModel:
        used, features, rows = self.reference.used_features, list(dataset.features), dataset.rows.copy()
        for index, (feature, values) in enumerate(zip(dataset.features, rows.T, strict=True)):
            if index not in used:
                values[:] = feature.low if isinstance(feature, NumberFeature) else 0
            elif isinstance(feature, NumberFeature):
                if not feature.word:
                    raise InputError(
                        f"`like` needs a model with input words, but feature {quote_value(feature.name)} has none; "
                        "train the first model with `input_format`"
                    )
                np.clip(values, *feature.word.get_value_range(feature.integer), out=values)
                if len(known := np.unique(values[~np.isnan(values)])) > 1:
                    low, high = known[[0, -1]].tolist()
                    features[index] = replace(feature, low=low, high=high, code=None, training_range=None)
        trained = self.trainer.fit(replace(dataset, features=tuple(features), rows=rows))
        model = trained.model
        # A unit that no branch reads has no logic, but keeps its feature's field on the bus.
        placeholders = (
            ThresholdUnit({Term(index, "value" if isinstance(features[index], NumberFeature) else 0): 1}, 0)
            for index in sorted(used - model.used_features)
        )
        return replace(trained, model=replace(model, units=(*model.units, *placeholders)))
