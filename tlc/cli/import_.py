"""Convert a model of scikit-learn, XGBoost, LightGBM, ONNX, conifer, TMVA or YDF."""

import tlc
from tlc.api.arguments import ImportArguments
from tlc.api.results import ImportSummary
from tlc.cli.output import CommandOutput
from tlc.support.messages import format_count, format_list, quote_value

EXAMPLES = (
    "tlc import booster.json -o model.json",
    "tlc import forest.skops --data train.csv       # integer columns get integer inputs",
    "tlc import lightgbm.txt --range 0:255 --range depth=-8:7 --classes rock mine",
    "tlc import pipeline.pkl --trust-pickle --data train.csv",
)


def run(arguments: ImportArguments) -> CommandOutput:
    result = tlc.import_model(**vars(arguments)).result
    scope = "within the features' ranges; compiling rounds the weights" if result.oblique else "on every input"
    if result.missing:
        scope += f" with missing={result.missing}"
    if result.near_tie:
        scope += f", unless its top two scores are within {result.near_tie:g}"
    label = f"; the label is {quote_value(result.label)}" if result.label else "; no label" * bool(arguments.data)
    lines = [
        f"Imported {result.estimator}: {format_count(result.trees, 'tree')} over {format_count(result.units, 'unit')}",
        f"Columns{'' if result.named_columns else ', in order'}: {format_list(result.columns)}{label}",
        f"Inputs: {', '.join(f'{count} {encoding}' for encoding, count in result.inputs.items())}",
        *[f"Labels: the source's {scope}"] * bool(result.classes),
        _describe_scores(result) + f", {scope}" * (not result.classes),
        f"Wrote {result.model}",
    ]
    return CommandOutput(result, lines, ["compile", result.model])


def _describe_scores(result: ImportSummary) -> str:
    if result.score_error is None:
        return "Scores: not imported; the class that wins scores 1, and the others 0"
    offset = f" less {result.score_offset:.6g}" if abs(result.score_offset or 0) > result.score_error else ""
    return (
        f"{'Scores' if result.classes else 'Values'}: the source's{offset}, within {result.score_error:.2g} "
        f"in a range of {result.score_range:.3g}"
    )
