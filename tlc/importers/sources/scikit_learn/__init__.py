"""scikit-learn estimators. Each module registers the classes that it parses, with their fields, in `fields`."""

from tlc.importers.registry import import_submodules

import_submodules(__name__)
