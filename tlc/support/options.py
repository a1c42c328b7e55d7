"""Option declarations. One field gives the Python keyword, the command-line flag, the help and the validation."""

from collections.abc import Callable, Collection, Iterable
from copy import copy
from dataclasses import MISSING, Field, dataclass, field, fields
from numbers import Integral, Real
from typing import Any, ClassVar, dataclass_transform

from tlc.support.errors import InputError

NUMBER_TYPES: dict[object, type] = {int: int, int | None: int, float: float, float | None: float}


@dataclass(frozen=True)
class OptionSpec:
    """What `option` records besides a field's type, default and help."""

    choices: Collection[object] = ()
    minimum: float | None = None
    maximum: float | None = None
    requires: str | None = None  # another option, without which this one would have no effect
    # The rest concerns the command line alone.
    flags: tuple[str, ...] | None = None  # default: the keyword with hyphens; (): Python only
    positional: bool = False
    metavar: str | None = None
    cli_default: object = None  # replaces the field's default
    parse: Callable[[str], object] | None = None  # of one token; default: the field's number type, or str
    collect: Callable[[Iterable[Any]], object] | None = None  # tuple or dict, for a flag that may be repeated
    multiple_tokens: bool = False  # as in `--ignore a b`


def option(
    doc: str, *, default: Any = MISSING, default_factory: Any = MISSING, kw_only: bool = True, **spec: Any
) -> Any:
    """Declare a field of an `Options` class. `doc` is its help, and `spec` holds the fields of `OptionSpec`."""
    keywords = {"default": default, "default_factory": default_factory, "hash": default_factory is MISSING}
    return field(**keywords, kw_only=kw_only, doc=doc, metadata={"spec": OptionSpec(**spec)})


def copy_option(options_type: type[Options], name: str) -> Any:
    """Declare a field with the default, help and validation that `name` has in `options_type`."""
    return copy(options_type.__dataclass_fields__[name])


def get_spec(option_field: Field[Any]) -> OptionSpec:
    return option_field.metadata["spec"]


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(option,))
class Options:
    """Base of the frozen dataclasses that hold options. They combine by inheritance.

    A subclass checks combinations of options in `__post_init__`, after calling that of `super()`.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    help_groups: ClassVar[dict[Field[Any], str]] = {}

    def __init_subclass__(cls, help_group: str = "Options") -> None:
        dataclass(cls, frozen=True, kw_only=True)
        for option_field in fields(cls):
            cls.help_groups.setdefault(option_field, help_group)

    def __post_init__(self) -> None:
        for option_field in fields(self):
            value = getattr(self, option_field.name)
            if value is option_field.default:
                continue
            if requirement := _find_violation(option_field, value):
                raise InputError(f"`{option_field.name}` must be {requirement}, got {value!r}")
            other = get_spec(option_field).requires
            # False is the value of a switch that is off, but for any other option a valid label.
            is_unused = other and getattr(self, other) is self.__dataclass_fields__[other].default
            if is_unused and (option_field.default is None or value != option_field.default):
                raise InputError(f"`{option_field.name}` has no effect without `{other}`")

    def list_changed(self, options_type: type[Options]) -> list[str]:
        """Return the names of the fields of `options_type` whose value here is not the default."""
        defaults = options_type()
        return [name for name, default in vars(defaults).items() if getattr(self, name) != default]

    def convert_to[T: Options](self, options_type: type[T], **overrides: Any) -> T:
        """Return an `options_type` with the values of the fields that both classes have."""
        values = {name: value for name, value in vars(self).items() if name in options_type.__dataclass_fields__}
        return options_type(**values | overrides)


def _find_violation(option_field: Field[Any], value: Any) -> str | None:
    spec = get_spec(option_field)
    if spec.choices:
        return None if value in tuple(spec.choices) else f"one of {', '.join(map(str, spec.choices))}"
    if option_field.type is bool:
        return None if value in (True, False) else "True or False"
    if not (number_type := NUMBER_TYPES.get(option_field.type)):
        return None
    noun, base_class = ("an integer", Integral) if number_type is int else ("a number", Real)
    is_number: bool = isinstance(value, base_class)
    if spec.minimum is None:
        return None if is_number else noun
    if spec.maximum is None:
        return None if is_number and value >= spec.minimum else f"{noun} of at least {spec.minimum}"
    is_in_range = is_number and spec.minimum <= value <= spec.maximum
    return None if is_in_range else f"{noun} from {spec.minimum} to {spec.maximum}"


def parse_fraction(text: str) -> float:
    """Parse "0.005" or "0.5%"."""
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)
