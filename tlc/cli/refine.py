"""Fine-tune a tree by back-propagation, on its training rows or on new ones."""

import tlc
from tlc.api.arguments import RefineArguments
from tlc.cli.output import CommandOutput
from tlc.cli.recall import format_recall

EXAMPLES = (
    "tlc refine model.json new.csv -o refined.json",
    "tlc refine model.json old.csv --validation unseen.csv --all-weights",
)


def run(arguments: RefineArguments) -> CommandOutput:
    result = tlc.refine(**vars(arguments)).result
    change = f" before, {result.accuracy_after:.2%} after" if result.kept else ", which refining did not improve"
    lines = [f"Validation accuracy: {result.accuracy_before:.2%}{change}."]
    lines += format_recall({"validation": result.validation_recall})
    if not result.kept and arguments.validation is None:
        lines.append("If the model was trained on these rows, that figure is biased: give others with --validation.")
    lines.append(f"Wrote {result.model}" if result.kept else f"Wrote the model unchanged to {result.model}")
    return CommandOutput(result, lines, ["compile", result.model])
