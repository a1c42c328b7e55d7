"""The tables that select a parser by file signature or by Python type."""

import pkgutil
from collections.abc import Callable, Container
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from tlc.importers.source import InputContainer, SourceModel, UnsupportedModelError
from tlc.support.errors import InputError, ToolError

DEFAULT_CONTAINER = InputContainer()

type ObjectParser = Callable[[Any, InputContainer], SourceModel]


class FileFormat(NamedTuple):
    name: str
    signature: bytes  # a regular expression for the start of the file, which no other format's files match
    executes_code: bool = False


class Registry[Key, Parser](dict[Key, Parser]):
    def register(self, *keys: Key) -> Callable[[Parser], Parser]:
        """A decorator that adds a parser under each of `keys`."""

        def add_parser(parser: Parser) -> Parser:
            self.update(dict.fromkeys(keys, parser))
            return parser

        return add_parser


# These two return a `SourceModel`, or the Python object that the file holds.
FILE_PARSERS = Registry[FileFormat, Callable[[bytes], Any]]()
DIRECTORY_PARSERS = Registry[str, Callable[[Path], Any]]()  # by the name of a file in the directory
JSON_PARSERS = Registry[str, Callable[[dict[str, Any]], SourceModel]]()  # by a top-level key of the document
OBJECT_PARSERS = Registry[str, ObjectParser]()  # by type name, as `get_type_name` gives it
ESTIMATOR_PARSERS = Registry[str, ObjectParser]()  # by type name, for the last stage of a scikit-learn pipeline


def import_submodules(package: str = "tlc.importers.sources") -> None:
    """Imports each module of `package`, so that it registers its parsers."""
    for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        import_module(module.name)


def import_extra(module: str, package: str) -> ModuleType:
    """Imports a module of an optional dependency, or raises `ToolError` with the command that installs `package`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ToolError(f"this file requires {package}: pip install {package}") from error


def run_loader(load: Callable[[], Any]) -> Any:
    try:
        return load()
    except ModuleNotFoundError as error:
        raise ToolError(f"this file requires the Python package {error.name}, which is not installed") from error
    except Exception as error:  # loading runs code of the objects' classes, which may raise anything
        raise InputError(f"loading failed: {error!r}") from error


def get_type_name(value_type: type) -> str:
    """The top-level package and the class name, such as "xgboost.Booster". It needs no import of that package."""
    return f"{value_type.__module__.partition('.')[0]}.{value_type.__name__}"


def find_base_name(value: Any, type_names: Container[str]) -> str | None:
    """The first class in the method resolution order of `value` that is in `type_names`."""
    return next((name for name in map(get_type_name, type(value).__mro__) if name in type_names), None)


def parse_object(fitted: Any, container: InputContainer = DEFAULT_CONTAINER) -> SourceModel:
    """Parses a fitted Python object, as it behaves on rows in `container`."""
    import_submodules()
    if isinstance(fitted, SourceModel):
        return fitted
    if not (type_name := find_base_name(fitted, OBJECT_PARSERS)):
        raise UnsupportedModelError(f"a {type(fitted).__name__}: expected one of {', '.join(sorted(OBJECT_PARSERS))}")
    return OBJECT_PARSERS[type_name](fitted, container)
