"""Builds the Cyclopts application from the `Options` classes in the signature of each command's `run` function."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, fields
from functools import cache
from importlib import import_module
from inspect import Parameter as SignatureParameter
from inspect import Signature
from types import ModuleType
from typing import Annotated, Any

from cyclopts import App, Group, Parameter, Token

from tlc.cli.arguments import DataFileOptions, FormatOptions
from tlc.cli.keywords import rewrite_keywords
from tlc.cli.output import CommandOutput
from tlc.data.data_file import DataFile
from tlc.support.errors import InputError
from tlc.support.options import NUMBER_TYPES, Options, get_spec

# Each is a module of this package, with a docstring, `EXAMPLES` and `run`. It imports nothing heavy outside `run`.
COMMANDS = (
    *("demo", "train", "import_", "refine", "shrink", "explore", "show", "predict"),
    *("compile", "sim", "prove", "synth", "report", "bitstream", "emulate", "update"),
)
MODULES = {name.removesuffix("_"): import_module(f"tlc.cli.{name}") for name in COMMANDS}


def run_command(argv: Sequence[str]) -> tuple[CommandOutput, FormatOptions] | None:
    """Parse `argv` and run its command. Returns None after --help or --version, and raises `CycloptsError`."""
    app = App(
        name="tlc",
        help="Learn trees of threshold units, and compile them to FPGA circuits.",
        help_epilogue="Start with `tlc demo`. `tlc COMMAND --help` has examples.",
        help_format="plaintext",
        version=_get_version,
        print_error=False,
        exit_on_error=False,
    )
    for index, (name, module) in enumerate(MODULES.items()):
        if name == argv[0]:
            app.command(_make_command(name, module))
        else:  # registered lazily, for the list of commands alone
            app.command(f"{module.__name__}:run", name=name, help=module.__doc__, sort_key=index)
    function, bound, _ = app.parse_args(argv)
    return function(*bound.args, **bound.kwargs)


def list_fields(module: ModuleType) -> list[Field[Any]]:
    """Return the fields that are arguments or flags of a command."""
    classes = _get_run_parameter_types(module)
    if any(get_spec(field).parse is DataFile for options_type in classes for field in fields(options_type)):
        classes.append(DataFileOptions)
    unique_classes = dict.fromkeys([*classes, FormatOptions])
    return [field for options_type in unique_classes for field in fields(options_type) if get_spec(field).flags != ()]


def get_flags(field: Field[Any]) -> tuple[str, ...]:
    prefix = "--no-" if field.default is True else "--"
    return get_spec(field).flags or (prefix + field.name.replace("_", "-"),)


@cache
def get_flags_by_keyword() -> dict[str, str]:
    all_fields = (field for module in MODULES.values() for field in list_fields(module))
    return {field.name: get_flags(field)[0] for field in all_fields if not get_spec(field).positional}


def _get_version() -> str:
    from importlib.metadata import version

    return f"tlc {version('threshold-logic-compiler')}"


def _get_run_parameter_types(module: ModuleType) -> list[type[Options]]:
    return [options_type for name, options_type in module.run.__annotations__.items() if name != "return"]


def _make_command(name: str, module: ModuleType) -> App:
    positionals = [(get_spec(field).metavar, field) for field in list_fields(module) if get_spec(field).positional]
    usage = "".join(f" {metavar}" if field.default is MISSING else f" [{metavar}]" for metavar, field in positionals)
    return App(
        name,
        module.__doc__,
        f"Usage: tlc {name}{usage} [OPTIONS]",
        default_command=_make_function(module),
        help_epilogue="\n  ".join(["-h or --help prints this page.\n\nExamples:", *module.EXAMPLES]),
        group_arguments=_get_group("Arguments"),
        version_flags=(),
    )


def _make_function(module: ModuleType) -> Callable[..., tuple[CommandOutput, FormatOptions]]:
    """Return a function with a parameter for each field of the command, as Cyclopts expects."""
    command_fields = list_fields(module)

    def run(*args: Any, **kwargs: Any) -> tuple[CommandOutput, FormatOptions]:
        values = {field.name: default for field in command_fields if (default := get_spec(field).cli_default)}
        values |= signature.bind(*args, **kwargs).arguments
        _apply_read_options(values)
        options = [_select_options(options_type, values) for options_type in _get_run_parameter_types(module)]
        return module.run(*options), _select_options(FormatOptions, values)

    signature = Signature(sorted(map(_make_parameter, command_fields), key=lambda parameter: parameter.kind))
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    return run


def _select_options[T: Options](options_type: type[T], values: dict[str, Any]) -> T:
    return options_type(**{field.name: values[field.name] for field in fields(options_type) if field.name in values})


def _apply_read_options(values: dict[str, Any]) -> None:
    options = _select_options(DataFileOptions, values)
    files = {name: value for name, value in values.items() if isinstance(value, DataFile)}
    if not files and (names := options.list_changed(DataFileOptions)):
        raise InputError(f"`{names[0]}` applies to a data file, but none is given")
    values |= {name: options.to_read_options().convert_to(DataFile, path=file.path) for name, file in files.items()}


@cache
def _get_group(title: str) -> Group:
    return Group(title, sort_key=(title != "Arguments", title != "Options", title.startswith("Reading")))


def _make_parameter(field: Field[Any]) -> SignatureParameter:
    spec, is_switch = get_spec(field), field.type is bool
    parse = spec.parse or NUMBER_TYPES.get(field.type, str)

    def convert_tokens(_: type, tokens: Sequence[Token]) -> object:
        try:
            values = [parse(token.value) for token in tokens]
        except ValueError:
            texts = " ".join(token.value for token in tokens)
            raise ValueError(f"Expected {metavar}{', an integer' * (parse is int)}, got {texts!r}.") from None
        return spec.collect(values) if spec.collect else values[-1]

    metavar = spec.metavar or ("N" if parse is int else field.name.upper())
    default = spec.cli_default or (None if field.default_factory is not MISSING else field.default)
    flags, is_negated = get_flags(field), field.default is True
    parameter = Parameter(
        name=metavar if spec.positional else "" if is_negated else flags,
        negative=flags if is_negated else (),
        help=rewrite_keywords(str(field.doc), get_flags_by_keyword()),
        group=_get_group("Arguments" if spec.positional else Options.help_groups[field]),
        metavar=None if is_switch or spec.positional else metavar,
        choices=tuple(map(str, spec.choices)) or None,
        show_default=not is_switch and default not in (None, (), MISSING),
        converter=None if is_switch else convert_tokens,
        consume_multiple=(1, None) if spec.multiple_tokens else None,
        allow_leading_hyphen=spec.collect is dict,  # as in --range -8:7
        allow_repeating=True,
        json_list=False,
    )
    return SignatureParameter(
        field.name,
        SignatureParameter.POSITIONAL_ONLY if spec.positional else SignatureParameter.KEYWORD_ONLY,
        default=SignatureParameter.empty if default is MISSING else default,
        annotation=Annotated[bool if is_switch else list[str] if spec.collect else str, parameter],
    )
