"""Give a reloadable build a new model, and load it into a board."""

import tlc
from tlc.api.arguments import UpdateArguments
from tlc.cli.output import CommandOutput

EXAMPLES = ("tlc update build new.json", "tlc update build new.json --port /dev/ttyUSB1")


def run(arguments: UpdateArguments) -> CommandOutput:
    result = tlc.update(**vars(arguments)).result
    lines = [f"Your edited file is now {path}" for path in result.backups]
    lines.append(f"Wrote {result.image}, for the model with SHA-256 {result.model_sha256[:12]}")
    if result.port is None:
        return CommandOutput(result, lines, ["prove", result.output])
    lines.append(f"Loaded it into the board on {result.port}")
    return CommandOutput(result, lines, ["predict", result.output, "DATA", "--port", result.port])
