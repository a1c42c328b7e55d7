"""Train a circuit within a LUT budget, with another model as its teacher."""

import tlc
from tlc.api.arguments import ShrinkArguments
from tlc.cli.output import CommandOutput
from tlc.cli.recall import format_recall
from tlc.support.messages import format_count

EXAMPLES = (
    "tlc shrink model.json train.csv --max-luts 300",
    "tlc shrink network.onnx train.csv --max-luts 300 --input-format u8",
    "tlc shrink model.json train.csv --max-luts 300 --test test.csv -o small.json",
)


def run(arguments: ShrinkArguments) -> CommandOutput:
    result = tlc.shrink(**vars(arguments)).result
    rows = format_count(result.rows, f"{result.measured_on} row")
    teacher = format_count(result.teacher_units, "unit") if result.teacher_units else "the teacher"
    lines = [f"Shrunk {teacher} to {format_count(result.luts, 'LUT')} on {arguments.family}."]
    if result.teacher_fit:
        if result.metrics_before:
            lines.append(f"On {rows}: {result.metrics_before} before, {result.metrics_after} after.")
        lines.append(f"Against the teacher's values on {rows}: {result.teacher_fit}.")
    else:
        lines += [
            f"Accuracy on {rows}: {result.accuracy_before:.2%} before, {result.accuracy_after:.2%} after."
            if result.accuracy_before is not None
            else "Accuracy: unknown, since the rows have no labels; --label names their column.",
            *format_recall({"before": result.recall_before, "after": result.recall_after}),
            f"Agreement with the teacher on {rows}: {result.agreement:.2%}.",
        ]
    if result.validation_accuracy is not None:
        lines.append(f"Accuracy of the new model on held-out rows: {result.validation_accuracy:.2%}.")
    return CommandOutput(result, [*lines, f"Wrote {result.model}"], ["compile", result.model])
