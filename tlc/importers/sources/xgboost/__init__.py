"""XGBoost's JSON and UBJSON files, `Booster` and scikit-learn wrappers."""

import json
import math
from dataclasses import replace
from functools import partial
from typing import Any

from tlc.importers.registry import ESTIMATOR_PARSERS, FILE_PARSERS, JSON_PARSERS, OBJECT_PARSERS, FileFormat
from tlc.importers.source import FittedObject, InputContainer, SourceModel, UnsupportedModelError
from tlc.importers.sources.boosters import predict_classes
from tlc.importers.sources.xgboost.document import parse_document
from tlc.importers.sources.xgboost.schema import PARAMETERS
from tlc.importers.sources.xgboost.ubjson import decode_ubjson
from tlc.support.errors import InputError

JSON_PARSERS["learner"] = parse_document
FILE_PARSERS[FileFormat("XGBoost", rb"\{[LiU]")] = lambda content: parse_document(decode_ubjson(content))


@FILE_PARSERS.register(FileFormat("XGBoost dump", rb"booster\[|0:\[|0:leaf|\["))
def _refuse_dump(_content: bytes) -> SourceModel:
    raise InputError("an XGBoost dump has rounded numbers and no base score; use save_model('model.json')")


def _parse_booster(booster: Any, container: InputContainer, missing: float | None = None) -> SourceModel:
    source = _parse_saved_state(booster, "XGBoost", container, stops_early=False, missing=missing)
    predict = partial(booster.inplace_predict, missing=math.nan if missing is None else missing)
    return replace(
        source,
        apply_missing_value=source.apply_missing_value and partial(_parse_booster, booster, container),
        predict_scores=partial(predict, predict_type="margin"),
        fitted=FittedObject(
            partial(_parse_booster, booster, missing=missing), partial(predict_classes, predict, len(source.classes))
        ),
    )


OBJECT_PARSERS["xgboost.Booster"] = _parse_booster


@ESTIMATOR_PARSERS.register("xgboost.XGBModel")
def _parse_wrapper(estimator: Any, container: InputContainer) -> SourceModel:
    parameters = estimator.get_params(deep=False)
    PARAMETERS.check_names((name for name, value in parameters.items() if value is not None), "XGBoost parameter")
    name, missing = type(estimator).__name__, math.nan if estimator.missing is None else estimator.missing
    source = _parse_saved_state(estimator.get_booster(), name, container, stops_early=True, missing=missing)
    if source.classes and not hasattr(estimator, "classes_"):
        raise UnsupportedModelError(f"an {name} with the objective {estimator.objective!r}: it has a link function")
    from xgboost import XGBModel

    return replace(source, predict_scores=partial(XGBModel.predict, estimator, output_margin=True))


def _parse_saved_state(
    booster: Any, name: str, container: InputContainer, stops_early: bool, missing: float | None
) -> SourceModel:
    source = parse_document(json.loads(booster.save_raw("json")), stops_early, missing, container.is_sparse)
    if not container.is_sparse:
        return replace(source, estimator=name)
    warning = "0 is a missing value for this model, as an absent entry of a sparse matrix is for XGBoost"
    return replace(source, estimator=f"{name} on sparse rows", warnings=(*source.warnings, warning))
