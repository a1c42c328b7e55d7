"""Train a model on labelled rows."""

import tlc
from tlc.api.arguments import TrainArguments
from tlc.api.results import TrainResult
from tlc.cli.output import CommandOutput
from tlc.cli.recall import format_recall
from tlc.support.messages import format_count

EXAMPLES = (
    "tlc train data.csv -o model.json",
    "tlc train data.csv --label species --categorical site --ignore id",
    "tlc train data.csv --max-luts 200 --family ecp5",
    "tlc train data.csv --task regression --max-luts 60",
    "tlc train data.csv --positive signal --max-fpr 2% --max-luts 100",
    "tlc train data.csv --method cg --components 8 --no-prune",
)


def run(arguments: TrainArguments) -> CommandOutput:
    result = tlc.train(**vars(arguments)).result
    units = format_count(result.units, "unit")
    if arguments.max_luts and result.training_metrics and not result.tables:
        size = f"a weighted sum of {format_count(result.weights, 'term')}"
    elif result.tables:
        size = f"{format_count(result.tables, 'table')} on {units}"
    else:
        size = f"{units} with {format_count(result.weights, 'weight')}"
    area = "" if result.luts is None else f": {format_count(result.luts, 'LUT')} on {arguments.family}"
    lines = [
        f"Learned {size} from {format_count(result.rows, 'row')} of {format_count(result.features, 'feature')}{area}.",
        _format_quality(arguments, result),
        *format_recall({"training": result.training_recall, "held out": result.validation_recall}),
        f"Wrote {result.model}",
    ]
    return CommandOutput(result, lines, ["compile", result.model])


def _format_quality(arguments: TrainArguments, result: TrainResult) -> str:
    if result.training_metrics:
        held_out = f"; {result.validation_metrics} on held-out rows" if result.validation_metrics else ""
        return f"{result.training_metrics} on the training rows{held_out}."
    held_out = "" if result.validation_accuracy is None else f", {result.validation_accuracy:.2%} on held-out rows"
    if arguments.max_fpr and result.validation_recall:
        recalls = dict(result.validation_recall)
        true_positives, (true_negatives,) = recalls.pop(str(arguments.positive)), recalls.values()
        rate = "an unknown rate of" if true_positives is None else f"{true_positives:.2%}"
        return f"Threshold: {rate} true positives at {1 - (true_negatives or 0):.2%} false positives on held-out rows."
    metric = {"None": "Accuracy", "balanced": "Balanced accuracy"}.get(str(arguments.class_weight), "Weighted accuracy")
    return f"{metric}: {result.training_accuracy:.2%} on the training rows{held_out}."
