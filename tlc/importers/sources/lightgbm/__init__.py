"""LightGBM's text files, `Booster` and scikit-learn wrappers."""

from dataclasses import replace
from functools import partial
from typing import Any

from tlc.importers.preprocessing import CAST_FLOAT32
from tlc.importers.registry import ESTIMATOR_PARSERS, FILE_PARSERS, JSON_PARSERS, OBJECT_PARSERS, FileFormat
from tlc.importers.source import FittedObject, InputContainer, SourceModel, UnsupportedModelError
from tlc.importers.sources.boosters import predict_classes
from tlc.importers.sources.lightgbm.model_text import parse_model_text
from tlc.importers.sources.lightgbm.parameters import check_parameters
from tlc.importers.sources.scikit_learn.fields import get_class_labels
from tlc.support.errors import InputError

FILE_PARSERS[FileFormat("LightGBM", rb"tree\r?\n")] = lambda content: parse_model_text(content.decode())


@JSON_PARSERS.register("tree_info")
def _refuse_dump(_document: dict[str, Any]) -> SourceModel:
    raise InputError("a LightGBM JSON dump is not supported; use save_model('model.txt')")


@OBJECT_PARSERS.register("lightgbm.Booster")
def _parse_booster(booster: Any, container: InputContainer) -> SourceModel:
    source = _parse_saved_state(booster, "LightGBM", container)
    predict = partial(predict_classes, booster.predict, len(source.classes))
    return replace(source, fitted=FittedObject(partial(_parse_booster, booster), predict))


@ESTIMATOR_PARSERS.register("lightgbm.LGBMModel")
def _parse_wrapper(estimator: Any, container: InputContainer) -> SourceModel:
    from lightgbm.basic import _ConfigAliases

    check_parameters(estimator.get_params(deep=False), _ConfigAliases.get)
    source = _parse_saved_state(estimator.booster_, type(estimator).__name__, container)
    if bool(source.classes) != hasattr(estimator, "classes_"):
        raise UnsupportedModelError(f"an {source.estimator} with the objective {estimator.objective_!r}")
    return replace(source, classes=get_class_labels(estimator))


def _parse_saved_state(booster: Any, name: str, container: InputContainer) -> SourceModel:
    source = parse_model_text(booster.model_to_string())
    divisor = source.score_divisor
    source = replace(source, predict_scores=lambda rows: booster.predict(rows, raw_score=True) / divisor)
    if container.is_sparse:  # LightGBM flushes tiny values to 0 only in dense rows
        source = replace(source, steps=())
    if container.has_large_integers:  # LightGBM casts an integer array to float32
        return replace(source, estimator=f"{name} on an array of integers", steps=(CAST_FLOAT32, *source.steps))
    return replace(source, estimator=name)
