"""`tlc.import_model` and `tlc.from_estimator`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from tlc.api.arguments import FilePath, FromEstimatorArguments, ImportArguments, ImportOptions
from tlc.api.model import Model, check_output, save_output, wrap_model
from tlc.api.notes import warn_notes
from tlc.api.results import ImportSummary
from tlc.api.signatures import accept_arguments
from tlc.importers.convert import convert_source
from tlc.importers.files import parse_file
from tlc.importers.registry import parse_object
from tlc.importers.source import SourceModel
from tlc.model.features import CategoryFeature
from tlc.model.fixed_point import apply_input_formats, check_input_words, drop_unused_missing_flags
from tlc.support.errors import InputError


@accept_arguments(ImportArguments)
def import_model(arguments: ImportArguments) -> Model[ImportSummary]:
    """Convert a saved model of a library that docs/import.md lists. Raises `InputError` if it is unsupported."""
    check_output(arguments.output, arguments.data)
    check_output(arguments.output, arguments.file, role="the model to import")
    return _convert_model(parse_file(Path(arguments.file), arguments.trust_pickle), arguments, arguments.output)


@accept_arguments(FromEstimatorArguments)
def from_estimator(arguments: FromEstimatorArguments) -> Model:
    """Convert a fitted classifier or regressor. A linear model or a PCA step needs `data` or `ranges`.

    The model follows what `fitted` does with rows of the type of `data`. Raises `InputError` unless it gives the
    labels and scores of `fitted` on those rows and on generated ones.
    """
    if isinstance(model := getattr(arguments.fitted, "model_", None), Model):  # a tlc estimator
        for name in ("ranges", "classes", "missing", "input_format"):
            if getattr(arguments, name) is not None:
                raise InputError(f"`{name}` does not apply to a tlc estimator, whose model needs no conversion")
        return model
    return _convert_model(parse_object(arguments.fitted), arguments, None)


def _convert_model(source: SourceModel, options: ImportOptions, output: FilePath | None) -> Model[ImportSummary]:
    imported = convert_source(source, options.data, options.ranges, options.classes, options.label, options.missing)
    warn_notes(imported.warnings)
    model = replace(imported.model, features=apply_input_formats(imported.model.features, options.input_formats))
    check_input_words(model)
    if imported.rows is not None:
        model = drop_unused_missing_flags(model, imported.rows)
    assert model.origin
    encodings = Counter(
        "category"
        if isinstance(feature, CategoryFeature)
        else feature.encoding or ("integer" if feature.integer else "real")
        for feature in model.features
    )
    missing = "nan" if options.missing is None else f"{options.missing:g}"
    summary = ImportSummary(
        model=save_output(model, output),
        estimator=model.origin.estimator,
        columns=[feature.name for feature in model.features],
        named_columns=bool(source.feature_names),
        label=model.label,
        trees=len(model.trees),
        units=len(model.units),
        classes=len(model.classes),
        inputs=dict(encodings),
        oblique=imported.is_oblique,
        near_tie=model.origin.near_tie,
        score_error=imported.fidelity and imported.fidelity.error,
        score_range=imported.fidelity and imported.fidelity.span,
        score_offset=imported.fidelity and imported.fidelity.offset,
        missing=missing if source.apply_missing_value else None,
    )
    return wrap_model(model, summary)
