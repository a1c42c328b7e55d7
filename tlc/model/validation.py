"""Builds a model from schema entries: resolves names to indices, and reports each error with its JSON `path`."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from graphlib import CycleError
from typing import Any

from tlc.model import schema
from tlc.model.definition import (
    Branch,
    Label,
    Leaf,
    Margins,
    ModelDefinition,
    Number,
    OperatingPoint,
    Origin,
    ThresholdUnit,
    Tree,
    TruthTable,
    format_label,
)
from tlc.model.features import Bit, CategoryFeature, Code, Feature, HighBits, NumberFeature, Term
from tlc.model.floats import get_encoding
from tlc.model.head import VALUE_SCORE_NAME, ValueOutput
from tlc.model.values import compute_score_range
from tlc.support.errors import InputError
from tlc.support.fpga import FAMILY_NAMES
from tlc.support.limits import MAX_CODE_BITS, MAX_EXPONENT, MAX_FLOAT_EXPONENT, MAX_VOTES, check_model_size
from tlc.support.name_matching import make_name_key
from tlc.support.word_format import FixedPointFormat


def build_model(entry: schema.ModelEntry) -> ModelDefinition:
    node_count = sum(len(tree.nodes) for tree in entry.trees) + len(entry.tables)
    check_model_size(len(entry.features), len(entry.classes), node_count)
    if entry.family not in (None, *FAMILY_NAMES):
        raise make_path_error(f"the family {entry.family!r} is not one of {', '.join(FAMILY_NAMES)}", "family")
    _check_vote_totals(model := replace(_ModelBuilder(entry).model, family=entry.family))
    return _add_value_output(model, entry) if entry.output else model


def make_path_error(cause: str, path: str) -> InputError:
    return InputError(f"{cause} - at `$.{path}`")


def _index_names(names: list[str], path: str) -> dict[str, int]:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise make_path_error(f"{duplicates[0]!r} is listed twice", path)
    return {_check_unicode(name, path): index for index, name in enumerate(names)}


def _check_unicode(text: str, path: str) -> str:
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise make_path_error(f"{text!r} is not valid Unicode", path)
    return text


def _resolve_name(indices: Mapping[str, int], name: str, kind: str, path: str) -> int:
    if name in indices:
        return indices[name]
    similar = [other for other in indices if make_name_key(other) == make_name_key(name)]
    # The ASCII escapes reveal a no-break space or a combining accent.
    hint = f" (it is listed as {similar[0]!a}, but written here as {name!a})" if similar else ""
    raise make_path_error(f"unknown {kind} {name!r}{hint}", path)


def _convert_number(numeral: schema.Numeral, path: str, max_exponent: int = MAX_EXPONENT) -> Number:
    """Return `numeral` as the first of int, float and Decimal that represents it exactly."""
    decimal = Decimal(numeral)
    if not decimal.is_finite() or (decimal and not -MAX_FLOAT_EXPONENT <= decimal.adjusted() <= max_exponent):
        cause = f"{decimal} is not 0 or a number of magnitude 1e-{MAX_FLOAT_EXPONENT} to 1e{max_exponent}"
        raise make_path_error(cause, path)
    if decimal == (integer := int(decimal)):
        return integer
    return float(decimal) if Decimal(repr(float(decimal))) == decimal else decimal


def _convert_label(value: Any, path: str) -> Label:
    if isinstance(value, Decimal) and math.isfinite(value):
        return float(value)
    if not isinstance(value, str | int):
        raise make_path_error("a class must be a string, a number, true or false", path)
    return value


def _build_feature(entry: schema.FeatureEntry, path: str) -> Feature:
    feature = _build_domain(entry, path)
    if entry.input_format is None and entry.training_range is None:
        return feature
    if isinstance(feature, CategoryFeature):
        raise make_path_error('a categorical feature has no "input_format" or "training_range"', path)
    if entry.training_range:
        low, high = (float(_convert_number(limit, f"{path}.training_range")) for limit in entry.training_range)
        if low > high:
            raise make_path_error("expected a minimum, then a maximum", f"{path}.training_range")
        feature = replace(feature, training_range=(low, high))
    try:
        return replace(feature, word=None if entry.input_format is None else FixedPointFormat.parse(entry.input_format))
    except InputError as error:
        raise make_path_error(str(error), f"{path}.input_format") from error


def _build_domain(entry: schema.FeatureEntry, path: str) -> Feature:
    numbers = {
        key: float(_convert_number(value, f"{path}.{key}"))
        for key in ("min", "max", "offset", "step")
        if (value := getattr(entry, key)) is not None
    }
    has_numeric_keys = numbers or entry.integer or entry.bits is not None or entry.number_base != 10
    if entry.encoding:
        if has_numeric_keys or entry.unknown or entry.categories is not None:
            raise make_path_error('a feature with an "encoding" has no range, code, base or categories', path)
        return NumberFeature.from_float_encoding(entry.name, entry.encoding, entry.missing)
    if entry.categories is not None:
        if has_numeric_keys or not entry.categories:
            raise make_path_error("a categorical feature needs at least one category, and no range, code or base", path)
        categories = _index_names([str(category) for category in entry.categories], f"{path}.categories")
        return CategoryFeature(entry.name, tuple(categories), entry.missing, entry.unknown)
    if entry.unknown:
        raise make_path_error('"unknown" is for features with "categories"', path)
    code = None
    if {entry.offset, entry.step, entry.bits} != {None}:
        if entry.offset is None or entry.bits is None or numbers.get("step", 0) <= 0:
            raise make_path_error('a code needs "offset", "bits" and a "step" above 0', path)
        code = Code(numbers["offset"], numbers["step"], entry.bits)
        numbers = {"min": code.offset, "max": min(code.offset + code.step * 2**code.bits, 10.0**MAX_EXPONENT)} | numbers
    if (low := numbers.get("min", math.inf)) > (high := numbers.get("max", -math.inf)):
        raise make_path_error(f'feature {entry.name!r} needs a "min" and a "max" that is not below it', path)
    if entry.integer and not code and (low % 1 or high % 1 or max(-low, high, high - low) >= 2**MAX_CODE_BITS):
        raise make_path_error(f'an integer feature\'s "min", "max" and span are integers under 2^{MAX_CODE_BITS}', path)
    return NumberFeature(entry.name, low, high, entry.integer, entry.missing, code, number_base=entry.number_base)


def _build_origin(entry: schema.OriginEntry) -> Origin:
    score_per_vote, near_tie = (float(_convert_number(n, "origin")) for n in (entry.score_per_vote, entry.near_tie))
    estimator = _check_unicode(entry.estimator, "origin.estimator")
    scale = None if entry.log_odds_scale is None else float(_convert_number(entry.log_odds_scale, "origin"))
    return Origin(estimator, score_per_vote, near_tie, entry.log_odds, entry.sparse_rows, scale)


def _add_value_output(model: ModelDefinition, entry: schema.ModelEntry) -> ModelDefinition:
    output = entry.output
    assert output
    offset, step = (float(_convert_number(getattr(output, key), f"output.{key}")) for key in ("offset", "step"))
    if step <= 0:
        raise make_path_error(f'"step" must be above 0, got {step}', "output.step")
    if output.sum_unit is not None:
        if not 0 <= output.sum_unit < len(entry.units):
            raise make_path_error(f'"sum_unit" must index the {len(entry.units)} "units"', "output.sum_unit")
        _check_sum_unit(model, model.units[output.sum_unit], f"units[{output.sum_unit}]")
    try:
        word_format = None if output.format is None else str(FixedPointFormat.parse(output.format))
    except InputError as error:
        raise make_path_error(str(error), "output.format") from error
    model = replace(model, value_output=ValueOutput(offset, step, output.sum_unit, word_format))
    max_score = max(map(abs, compute_score_range(model)))
    if max_score >= MAX_VOTES or abs(offset) + step * max_score > 10.0**MAX_EXPONENT:
        cause = f"the score could reach 2^{MAX_VOTES.bit_length() - 1}, or the value 1e{MAX_EXPONENT}"
        raise make_path_error(cause, "output")
    return model


def _check_sum_unit(model: ModelDefinition, unit: ThresholdUnit, path: str) -> None:
    if not all(isinstance(number, int) for number in (unit.bias, *unit.weights.values())):
        raise make_path_error('the "sum_unit" needs integer weights and bias; put their scale in "step"', path)
    for index, part in unit.weights:
        if isinstance(part, Bit):
            raise make_path_error('the "sum_unit" needs "weights"', path)
        if isinstance(feature := model.features[index], NumberFeature) and not feature.code:
            raise make_path_error(f'the "sum_unit" weighs {feature.name!r}, which needs a code for that', path)


def _check_vote_totals(model: ModelDefinition) -> None:
    if model.tables and model.head.aggregation == "score_sum":
        raise make_path_error('a model has either tables or leaves with "votes", not both', "tables")
    addends = [[node.class_scores for node in tree.nodes if isinstance(node, Leaf)] for tree in model.trees]
    addends += [[table.votes] for table in model.tables] + [[model.base_votes]]
    totals: Counter[int] = Counter()
    for alternatives in addends:  # sorted, so that the dict keeps each class's maximum magnitude
        totals.update(dict(sorted((index, abs(count)) for votes in alternatives for index, count in votes.items())))
    if max(totals.values(), default=0) >= MAX_VOTES:
        cause = f"the votes could add up to 2^{MAX_VOTES.bit_length() - 1} or more; scale them down"
        raise make_path_error(cause, "trees")


class _ModelBuilder:
    def __init__(self, entry: schema.ModelEntry) -> None:
        self.features = tuple(_build_feature(feature, f"features[{i}]") for i, feature in enumerate(entry.features))
        self.feature_indices = _index_names([feature.name for feature in self.features], "features")
        self.float_names = {feature.name for feature in self.features if get_encoding(feature)}
        self.category_indices = {
            column: {category: index for index, category in enumerate(feature.categories)}
            for column, feature in enumerate(self.features)
            if isinstance(feature, CategoryFeature)
        }
        classes = tuple(_convert_label(label, f"classes[{i}]") for i, label in enumerate(entry.classes))
        if bool(classes) == bool(entry.output):
            raise make_path_error('a model needs either "classes" or, for regression, "output"', "classes")
        self.is_regression = not classes
        self.class_indices = _index_names([format_label(label) for label in classes] or [VALUE_SCORE_NAME], "classes")
        if not entry.trees and not entry.tables and not (entry.output and entry.output.sum_unit is not None):
            raise make_path_error("a model needs at least one tree or table", "trees")
        self.listed_count = len(entry.units)  # units that are inline in a node are appended after these
        self.units = [self._build_unit(unit, f"units[{i}]") for i, unit in enumerate(entry.units)]
        trees = tuple(self._build_tree(tree, f"trees[{i}].nodes") for i, tree in enumerate(entry.trees))
        tables = tuple(self._build_table(table, index) for index, table in enumerate(entry.tables))
        base_votes = self._resolve_classes(entry.base_votes, "base_votes")
        label = entry.label and _check_unicode(entry.label, "label")
        origin = _build_origin(entry.origin) if entry.origin else None
        units = tuple(self.units)
        self.model = ModelDefinition(
            self.features, classes, units, trees, tables, base_votes, label, origin, entry.lut_inputs
        )
        operating_point = self._build_operating_point(entry.operating_point) if entry.operating_point else None
        self.model = replace(self.model, operating_point=operating_point, probability_bits=entry.probability_bits)

    def _build_operating_point(self, entry: schema.OperatingPointEntry) -> OperatingPoint:
        if len(self.class_indices) != 2:
            raise make_path_error("an operating point needs two classes", "operating_point")
        name = format_label(_convert_label(entry.positive, path := "operating_point.positive"))
        positive = _resolve_name(self.class_indices, name, "class", path)
        if entry.max_fpr is None:
            return OperatingPoint(positive)
        if not 0 < (max_fpr := float(_convert_number(entry.max_fpr, path := "operating_point.max_fpr"))) < 1:
            raise make_path_error(f"expected a fraction between 0 and 1, got {max_fpr}", path)
        return OperatingPoint(positive, max_fpr)

    def _resolve_classes[T](self, values: Mapping[str, T], path: str) -> dict[int, T]:
        return {_resolve_name(self.class_indices, name, "class", path): value for name, value in values.items()}

    def _resolve_feature(self, name: str, path: str) -> int:
        return _resolve_name(self.feature_indices, name, "feature", path)

    def _build_unit(self, entry: schema.UnitEntry, path: str) -> ThresholdUnit:
        if entry.feature is not None or entry.bit is not None:
            return self._build_bit_unit(entry, path)
        if entry.weights is None:
            raise make_path_error('a unit needs "weights"', path)
        names = {*entry.weights, *entry.if_missing, *(name for name, _, _ in entry.shifted)}
        if (floats := names & self.float_names) and len(names) > 1:
            raise make_path_error(f"a unit that weighs the float {min(floats)!r} can weigh no other feature", path)
        max_exponent = MAX_FLOAT_EXPONENT if floats else MAX_EXPONENT
        weights: dict[Term, Number] = {}
        for name, weight in entry.weights.items():
            column, weight_path = self._resolve_feature(name, f"{path}.weights"), f"{path}.weights.{name}"
            if isinstance(weight, dict) != (column in self.category_indices):
                raise make_path_error("a numeric feature takes one weight, a categorical one an object", weight_path)
            if isinstance(weight, dict):
                for category, value in weight.items():
                    index = _resolve_name(self.category_indices[column], category, "category", weight_path)
                    weights[Term(column, index)] = _convert_number(value, weight_path)
            else:
                weights[Term(column)] = _convert_number(weight, weight_path)
        for index, (name, shift, value) in enumerate(entry.shifted):
            feature = self.features[column := self._resolve_feature(name, term_path := f"{path}.shifted[{index}]")]
            if not (isinstance(feature, NumberFeature) and feature.code and 0 < shift < feature.code.bits):
                raise make_path_error(f"feature {name!r} has no code that can be shifted by {shift} bits", term_path)
            if (term := Term(column, HighBits(shift))) in weights:
                raise make_path_error(f"feature {name!r} is listed twice with a shift of {shift}", term_path)
            weights[term] = _convert_number(value, term_path)
        for name, value in entry.if_missing.items():
            if not self.features[column := self._resolve_feature(name, f"{path}.if_missing")].missing:
                raise make_path_error(f'feature {name!r} lacks "missing": true', f"{path}.if_missing")
            weights[Term(column, "missing")] = _convert_number(value, f"{path}.if_missing.{name}", max_exponent)
        features = (self.features[term.feature] for term in weights if term.part == "value")
        has_real_inputs = any(isinstance(f, NumberFeature) and not f.has_integer_values for f in features)
        if entry.shifted and (has_real_inputs or any(weight != int(weight) for weight in weights.values())):
            raise make_path_error('a unit with "shifted" terms needs integer weights, and no real feature', path)
        bias = _convert_number(entry.bias or 0, f"{path}.bias", max_exponent)
        if floats and not any(weights.values()):  # a constant unit, to which MAX_EXPONENT applies
            bias = int(bias > 0)
        margins = self._build_margins(entry.margins, f"{path}.margins") if entry.margins else None
        return ThresholdUnit({term: weight for term, weight in weights.items() if weight}, bias, margins)

    def _build_bit_unit(self, entry: schema.UnitEntry, path: str) -> ThresholdUnit:
        has_sum = entry.weights or entry.shifted or entry.if_missing or entry.bias
        if entry.feature is None or entry.bit is None or has_sum:
            raise make_path_error('"feature" and "bit" go together, instead of "weights" and "bias"', path)
        feature = self.features[column := self._resolve_feature(entry.feature, f"{path}.feature")]
        if not (isinstance(feature, NumberFeature) and feature.code and 0 <= entry.bit < feature.code.bits):
            raise make_path_error(f"feature {feature.name!r} has no code with a bit {entry.bit}", f"{path}.bit")
        return ThresholdUnit({Term(column, Bit(entry.bit)): 1}, 0)

    def _build_margins(self, entry: schema.MarginsEntry, path: str) -> Margins:
        location, scale = (
            {self._resolve_feature(name, path): float(_convert_number(n, f"{path}.{name}")) for name, n in items}
            for items in (entry.location.items(), entry.scale.items())
        )
        density = float(_convert_number(entry.boundary_density, f"{path}.crowding"))
        tie_fraction = float(_convert_number(entry.tie_fraction, f"{path}.ties"))
        if min(density, tie_fraction, *scale.values()) < 0:
            raise make_path_error('"crowding", "spread" and "ties" cannot be negative', path)
        return Margins(density, location, scale, tie_fraction)

    def _build_tree(self, entry: schema.TreeEntry, path: str) -> Tree:
        nodes = enumerate(entry.nodes)
        tree = Tree(tuple(self._build_node(node, len(entry.nodes), f"{path}[{i}]") for i, node in nodes))
        try:
            _ = tree.topological_order
        except CycleError as error:
            index = error.args[1][-1]
            raise make_path_error(f"a cycle: node {index} leads back to itself", f"{path}[{index}]") from error
        return tree

    def _build_node(self, entry: schema.NodeEntry, node_count: int, path: str) -> Branch | Leaf:
        has_unit = any(getattr(entry, key) not in (None, {}, []) for key in schema.UnitEntry.__struct_fields__)
        if entry.label is not None or entry.votes is not None:
            if has_unit or {entry.unit, entry.true, entry.false} != {None}:
                raise make_path_error('a node has either a "class" or a test, not both', path)
            return self._build_leaf(entry, path)
        if entry.true is None or entry.false is None:
            raise make_path_error('a node needs a "class", or both children, "true" and "false"', path)
        for key, child in (("true", entry.true), ("false", entry.false)):
            if not 0 <= child < node_count:
                cause = f"there is no node {child}; the tree has nodes 0 to {node_count - 1}"
                raise make_path_error(cause, f"{path}.{key}")
        if entry.unit is None:
            self.units.append(self._build_unit(entry, path))
        elif has_unit or not 0 <= entry.unit < self.listed_count:
            raise make_path_error(f'"unit" replaces "weights", and indexes the {self.listed_count} "units"', path)
        return Branch(len(self.units) - 1 if entry.unit is None else entry.unit, entry.true, entry.false)

    def _build_leaf(self, entry: schema.NodeEntry, path: str) -> Leaf:
        if entry.votes is not None:
            if entry.label is not None or entry.probabilities:
                raise make_path_error('"votes" replaces "class" and "shares"', path)
            return Leaf.from_votes(self._resolve_classes(entry.votes, f"{path}.votes"))
        if self.is_regression:
            raise make_path_error('a regressor\'s leaf has "votes", not a "class"', path)
        name = format_label(_convert_label(entry.label, f"{path}.class"))
        class_index = _resolve_name(self.class_indices, name, "class", f"{path}.class")
        probabilities = {label: float(_convert_number(n, f"{path}.shares")) for label, n in entry.probabilities.items()}
        return Leaf(class_index, self._resolve_classes(probabilities, path))

    def _build_table(self, entry: schema.TableEntry, index: int) -> TruthTable:
        path = f"tables[{index}]"
        if not all(0 <= signal < self.listed_count + index for signal in entry.inputs):
            raise make_path_error('a table reads only "units" and earlier tables', f"{path}.inputs")
        if (init := int(entry.init, 16)) >> (1 << len(entry.inputs)):
            raise make_path_error(f"more cells than {len(entry.inputs)} inputs can address", f"{path}.cells")
        inline_count = len(self.units) - self.listed_count  # inline units have no signal number in the file
        inputs = tuple(signal if signal < self.listed_count else signal + inline_count for signal in entry.inputs)
        return TruthTable(inputs, init, self._resolve_classes(entry.votes, f"{path}.votes"))
