"""Tree induction as a `Trainer`."""

from dataclasses import dataclass

from tlc.data.dataset import Dataset
from tlc.training.accuracy import compute_accuracy
from tlc.training.options import TrainOptions
from tlc.training.trainer import TrainedModel
from tlc.training.tree.fit import fit_tree


@dataclass(frozen=True)
class TreeTrainer:
    options: TrainOptions

    def fit(self, dataset: Dataset) -> TrainedModel:
        model, validation = fit_tree(dataset, self.options)
        if validation is None:
            return TrainedModel(model)
        # `validation` evaluates the folds' trees, so the final tree's training accuracy is an upper bound on it.
        accuracy = min(validation.accuracy, compute_accuracy(model, dataset))
        return TrainedModel(model, accuracy, validation.compute_recall(model))
