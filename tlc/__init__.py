"""tlc, a threshold-logic compiler."""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name is imported on first use, so that the command line starts quickly and compiling loads no trainer.
_MODULES = {
    "Build": "tlc.api.build",
    "DataFile": "tlc.data.data_file",
    "Model": "tlc.api.model",
    "TLUTreeClassifier": "tlc.api.estimator",
    "TLUTreeRegressor": "tlc.api.estimator",
    "TlcError": "tlc.support.errors",
    "build_bitstream": "tlc.api.bitstream",
    "compile": "tlc.api.compilation",
    "explore": "tlc.api.exploration.front",
    "from_estimator": "tlc.api.importing",
    "import_model": "tlc.api.importing",
    "load": "tlc.api.model",
    "load_build": "tlc.api.build",
    "refine": "tlc.api.refinement",
    "shrink": "tlc.api.distillation",
    "train": "tlc.api.training",
    "update": "tlc.api.updating",
}

if TYPE_CHECKING:
    from tlc.api.bitstream import build_bitstream as build_bitstream
    from tlc.api.build import Build as Build
    from tlc.api.build import load_build as load_build
    from tlc.api.compilation import compile as compile
    from tlc.api.distillation import shrink as shrink
    from tlc.api.estimator import TLUTreeClassifier as TLUTreeClassifier
    from tlc.api.estimator import TLUTreeRegressor as TLUTreeRegressor
    from tlc.api.exploration.front import explore as explore
    from tlc.api.importing import from_estimator as from_estimator
    from tlc.api.importing import import_model as import_model
    from tlc.api.model import Model as Model
    from tlc.api.model import load as load
    from tlc.api.refinement import refine as refine
    from tlc.api.training import train as train
    from tlc.api.updating import update as update
    from tlc.data.data_file import DataFile as DataFile
    from tlc.support.errors import TlcError as TlcError
else:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'tlc' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return __all__
