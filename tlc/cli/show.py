"""Print a model as readable rules."""

import tlc
from tlc.cli.arguments import FormatOptions, SourceArgument
from tlc.cli.output import CommandOutput
from tlc.support.options import option

EXAMPLES = (
    "tlc show model.json",
    "tlc show model.json --exact | less",
    "tlc show build        # the quantised model, which that build's circuit equals",
)


class ShowArguments(SourceArgument):
    """The arguments of `tlc show`."""

    exact: bool = option("Print every digit of each number, not the first six.", default=False)


def run(arguments: ShowArguments, output_format: FormatOptions) -> CommandOutput:
    from tlc.report.rule_formatter import DEFAULT_SIGNIFICANT_DIGITS, RuleFormatter
    from tlc.report.rules import export_rules, format_rules

    path = arguments.path
    model = tlc.load_build(path).model if path.is_dir() else tlc.load(path)
    if output_format.json:
        return CommandOutput(export_rules(model), [])
    lines = list(format_rules(RuleFormatter(model, None if arguments.exact else DEFAULT_SIGNIFICANT_DIGITS)))
    return CommandOutput({}, lines, ["report" if path.is_dir() else "compile", path])
