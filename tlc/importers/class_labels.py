"""Matches a model's classes with the labels of a dataset."""

from collections.abc import Sequence

import numpy as np

from tlc.data.category_index import CategoryIndex, parse_float
from tlc.data.columns import EncodedStrings
from tlc.model.definition import Label, format_label
from tlc.support.arrays import Ints
from tlc.support.errors import InputError
from tlc.support.messages import format_list

MIN_Z_SCORE = 3  # of a sign test between a pairing and the one with two labels exchanged


def find_label_classes(labels: Sequence[str], classes: Sequence[Label]) -> Ints:
    """The class index of each label, or the class count if it has none."""
    return CategoryIndex([format_label(label) for label in classes]).find_indices(labels)


def has_other_labels(labels: EncodedStrings, classes: Sequence[Label]) -> bool:
    return bool((find_label_classes([name for name in labels.distinct if name], classes) == len(classes)).any())


def count_confusion(labels: Ints, predictions: Ints, shape: tuple[int, int]) -> np.ndarray:
    confusion = np.zeros(shape)
    np.add.at(confusion, (labels, predictions), 1)
    return confusion


def pair_labels(confusion: np.ndarray) -> tuple[Ints, Ints]:
    """The label indices and class indices of the pairing on which the most rows agree."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    return linear_sum_assignment(confusion, maximize=True)


def rename_classes(
    classes: Sequence[Label], labels: EncodedStrings, predictions: Ints, hint: str, can_rename: bool = True
) -> tuple[Label, ...]:
    """The label that each numbered class stands for. Raises `InputError` unless `predictions` show it significantly."""
    names = [name for name in labels.distinct if name]
    class_names = [format_label(label) for label in classes]
    mismatch = f"the data's labels are {format_list(names)}, but the model's classes are {format_list(class_names)}"
    if (
        not can_rename
        or len(names) != len(classes)
        or any(isinstance(c, str) and np.isnan(parse_float(c)) for c in classes)
    ):
        raise InputError(f"{mismatch}; {hint}")
    confusion = count_confusion(labels.indices, predictions, (len(labels.distinct), len(classes)))
    confusion = confusion[[bool(name) for name in labels.distinct]]
    order = pair_labels(confusion.T)[1]
    paired = confusion[order]
    agreeing, exchanged = np.add.outer(paired.diagonal(), paired.diagonal()), paired + paired.T
    is_clear = agreeing - exchanged > MIN_Z_SCORE * np.sqrt(agreeing + exchanged)
    # A model that predicts only the most frequent label would pass that test, so each class must also be predicted.
    if not (is_clear | np.eye(len(classes), dtype=bool)).all() or not paired.diagonal().all():
        raise InputError(f"{mismatch}, and its predictions do not show which is which; {hint}")
    are_integers = all(name.removeprefix("-").isdecimal() and name == str(int(name)) for name in names)
    return tuple(int(names[index]) if are_integers else names[index] for index in order)
