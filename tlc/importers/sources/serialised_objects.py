"""Python objects in skops, pickle and joblib files."""

import io
from typing import Any

from tlc.importers.registry import FILE_PARSERS, FileFormat, import_extra, run_loader
from tlc.support.errors import InputError

PICKLE_SIGNATURE = rb"\x80|\x78|\x1f\x8b|BZ|\xfd7zXZ|\x5d\x00"  # uncompressed, or with one of joblib's compressors
# Types in supported models that skops does not trust by default. None of them executes code on loading.
TRUSTED_TYPES = frozenset(
    [
        "collections.OrderedDict",
        "functools.partial",
        "lightgbm.basic.Booster",
        "lightgbm.sklearn.LGBMClassifier",
        "lightgbm.sklearn.LGBMRegressor",
        "numpy.dtype",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.metrics._scorer._CurveScorer",
        "sklearn.metrics._scorer._MultimetricScorer",
        "sklearn.metrics._scorer._PassthroughScorer",
        "sklearn.metrics._scorer._Scorer",
        "sklearn.model_selection._search_successive_halving.HalvingGridSearchCV",
        "sklearn.model_selection._search_successive_halving.HalvingRandomSearchCV",
        "sklearn.model_selection._split._CVIterableWrapper",
        "sklearn.tree._tree.Tree",
        "sklearn.utils.validation.check_array",
        "xgboost.core.Booster",
        "xgboost.sklearn.XGBClassifier",
        "xgboost.sklearn.XGBRFClassifier",
        "xgboost.sklearn.XGBRFRegressor",
        "xgboost.sklearn.XGBRegressor",
    ]
)


@FILE_PARSERS.register(FileFormat("skops", rb"PK"))
def _load_skops(content: bytes) -> Any:
    skops = import_extra("skops.io", "skops")
    trusted_types = TRUSTED_TYPES | _list_search_types()
    if untrusted_types := sorted(set(run_loader(lambda: skops.get_untrusted_types(data=content))) - trusted_types):
        raise InputError(f"the skops file contains the untrusted types {', '.join(untrusted_types)}")
    return run_loader(lambda: skops.loads(content, trusted=list(trusted_types)))


@FILE_PARSERS.register(FileFormat("pickle", PICKLE_SIGNATURE, executes_code=True))
def _load_pickle(content: bytes) -> Any:
    import joblib

    return run_loader(lambda: joblib.load(io.BytesIO(content)))


def _list_search_types() -> set[str]:
    """scikit-learn's own cross-validation splitters and metrics, which a fitted search keeps. None has side effects."""
    from sklearn import metrics, model_selection

    splitters = [value for value in vars(model_selection).values() if hasattr(value, "get_n_splits")]
    functions = [metrics.get_scorer(name)._score_func for name in metrics.get_scorer_names()]
    return {f"{value.__module__}.{value.__name__}" for value in (*splitters, *functions, metrics.fbeta_score)}
