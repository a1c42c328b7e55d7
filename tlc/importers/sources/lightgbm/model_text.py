"""Parses LightGBM's text format. LightGBM compares in float64, and takes the left branch if value <= threshold."""

import json
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from tlc.importers.preprocessing import Step
from tlc.importers.source import (
    CategoricalSplit,
    Node,
    NumericSplit,
    SourceModel,
    UnsupportedModelError,
    decode_bitset,
    format_category,
    get_next_float,
    treat_as_missing,
)
from tlc.importers.sources.boosters import index_category_codes
from tlc.importers.sources.field_table import FieldTable, UnknownFieldError
from tlc.importers.sources.lightgbm.pandas_categories import ColumnRange, PandasCategories
from tlc.importers.sources.lightgbm.parameters import check_parameters
from tlc.support.errors import InputError
from tlc.support.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_FEATURES, check_count
from tlc.support.messages import quote_value

BINARY_OBJECTIVES = ("binary", "cross_entropy", "xentropy")
CLASS_OBJECTIVES = ("multiclass", "multiclassova")
VALUE_OBJECTIVES = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")
ZERO_THRESHOLD = float(np.float32(1e-35))  # LightGBM reads any number up to this magnitude as 0
CATEGORICAL, DEFAULT_LEFT = 1, 2  # bits of `decision_type`; the next two encode which values are missing
NONE_MISSING, ZERO_MISSING, NAN_MISSING = 0, 1, 2
VERSIONS = ("v2", "v3", "v4")
OBJECTIVE_OPTIONS = ("num_class", "sigmoid")  # neither changes the order of the scores
HEADER_FIELDS = FieldTable(
    "version num_tree_per_iteration max_feature_idx objective average_output feature_names feature_infos tree_sizes",
    "tree num_class label_index monotone_constraints",
)
TREE_FIELDS = FieldTable(
    "split_feature threshold decision_type left_child right_child leaf_value cat_boundaries cat_threshold is_linear",
    "Tree num_leaves num_cat split_gain leaf_weight leaf_count internal_value internal_weight internal_count shrinkage",
)


class Section(dict[str, str]):
    """Lines of `key=value`."""

    def __init__(self, text: str, location: str) -> None:
        super().__init__(line.partition("=")[::2] for line in text.split("\n") if line)
        self.location = location

    def __missing__(self, key: str) -> str:
        raise InputError(f"{self.location} has no field {key!r}")

    def parse_numbers(self, key: str, convert: Callable[[str], Any] = int) -> list:
        return [convert(word) for word in self[key].split()]


def parse_model_text(text: str) -> SourceModel:
    # Early releases end the trees with the feature importances.
    body, *tails = re.split(r"\n(?:end of trees|feature importances:)(?=\n|$)", text.replace("\r\n", "\n"), maxsplit=1)
    if not tails or ("\nparameters:" in (tail := tails[0]) and "\nend of parameters" not in tail):
        raise InputError("the LightGBM model is truncated")
    header_text, *tree_texts = re.split(r"\n(?=Tree=)", body)
    header = Section(header_text, "the LightGBM model")
    objective, sigmoid = _check_header(header, len(tree_texts))
    parameters = dict(re.findall(r"^\[(\w+): ?(.*)\]$", tail, re.MULTILINE))
    check_parameters(parameters)
    is_binary = objective in BINARY_OBJECTIVES
    is_regression = objective in VALUE_OBJECTIVES
    output_count = (
        1 if is_binary or is_regression else check_count(int(header["num_tree_per_iteration"]), MAX_CLASSES, "classes")
    )
    trees = [_parse_tree(Section(part, f"tree {n}"), n % output_count + is_binary) for n, part in enumerate(tree_texts)]
    column_count = check_count(int(header["max_feature_idx"]) + 1, MAX_FEATURES, "features")
    names = header["feature_names"].split(" ")
    if len(feature_infos := header["feature_infos"].split()) != column_count:
        raise InputError(f"feature_infos has {len(feature_infos)} entries for {column_count} features")
    pandas_categories = _parse_pandas_categories(tail, feature_infos, parameters, trees)
    return SourceModel(
        "LightGBM",
        column_count,
        None if names == [f"Column_{column}" for column in range(column_count)] else names,
        () if is_regression else range(output_count + is_binary),
        trees,
        steps=(Step("flush", np.array(ZERO_THRESHOLD)),),
        categories=index_category_codes(trees, lambda column: _parse_known_codes(feature_infos[column]), {}),
        assign_categories=pandas_categories.assign_columns if pandas_categories else None,
        score_divisor=max(len(trees) // output_count, 1) if "average_output" in header else 1,
        log_odds_scale=None if sigmoid == 1 else sigmoid,
        log_odds=True,
    )


def _check_header(header: Section, tree_count: int) -> tuple[str, float]:
    """Returns the name of the objective, and the factor from its raw scores to log-odds."""
    objective, *options = header.get("objective", "custom").split(" ")
    if objective not in (*BINARY_OBJECTIVES, *CLASS_OBJECTIVES, *VALUE_OBJECTIVES):
        raise UnsupportedModelError(
            f"LightGBM's objective {quote_value(objective)}: it has a link function, or is for ranking or unknown"
        )
    HEADER_FIELDS.check_names(header, "LightGBM header field")
    if header.get("version", "v2") not in VERSIONS:
        raise UnknownFieldError(f"the LightGBM model version {quote_value(header['version'])}")
    if "sqrt" in options:
        raise UnsupportedModelError("LightGBM's reg_sqrt: it has a link function")
    sigmoid = 1.0
    for option in options:
        name, _, value = option.partition(":")
        if name not in OBJECTIVE_OPTIONS or not 0 < float(value) < np.inf:
            raise UnknownFieldError(f"the option {quote_value(option)} of LightGBM's objective")
        sigmoid = float(value) if name == "sigmoid" else sigmoid
    if objective not in CLASS_OBJECTIVES and header["num_tree_per_iteration"] != "1":
        raise InputError(f"num_tree_per_iteration must be 1 for the objective {objective!r}")
    if "tree_sizes" in header and (size_count := len(header["tree_sizes"].split())) != tree_count:
        raise InputError(f"tree_sizes has {size_count} entries for {tree_count} trees")
    return objective, sigmoid


def _parse_tree(section: Section, class_index: int) -> list[Node]:
    if section.get("is_linear", "0") != "0":
        raise UnsupportedModelError("LightGBM's linear trees, whose leaves are linear models")
    TREE_FIELDS.check_names(section, f"LightGBM {section.location} field")
    leaves: list[Node] = [{class_index: value} for value in section.parse_numbers("leaf_value", float)]
    if len(leaves) == 1:
        return leaves
    decision_types = section.parse_numbers("decision_type")
    if unknown_types := [kind for kind in decision_types if kind >> 2 not in (NONE_MISSING, ZERO_MISSING, NAN_MISSING)]:
        raise UnknownFieldError(f"the decision_type {unknown_types[0]} in {section.location}")
    category_sets = _parse_category_sets(section)
    lefts, rights = (
        [child if child >= 0 else len(decision_types) + ~child for child in section.parse_numbers(key)]
        for key in ("left_child", "right_child")
    )
    nodes: list[Node] = []
    splits = zip(
        section.parse_numbers("split_feature"),
        section.parse_numbers("threshold", float),
        decision_types,
        lefts,
        rights,
        strict=True,
    )
    for column, threshold, kind, left, right in splits:
        if kind & CATEGORICAL:
            nodes.append(CategoricalSplit(column, category_sets[int(threshold)], False, left, right))
        else:
            missing_left = threshold >= 0 if kind >> 2 == NONE_MISSING else bool(kind & DEFAULT_LEFT)
            nodes.append(NumericSplit(column, get_next_float(threshold), not missing_left, right, left))
    nodes += leaves
    for index, kind in enumerate(decision_types):
        if kind >> 2 == ZERO_MISSING and not kind & CATEGORICAL:
            treat_as_missing(nodes, index, (-ZERO_THRESHOLD, ZERO_THRESHOLD))
    return nodes


def _parse_category_sets(section: Section) -> list[frozenset[int]]:
    if "cat_boundaries" not in section:
        return []
    words = section.parse_numbers("cat_threshold")
    return [decode_bitset(words[start:end]) for start, end in pairwise(section.parse_numbers("cat_boundaries"))]


def _parse_known_codes(feature_info: str) -> list[int]:
    """An entry of `feature_infos` is `none`, `[low:high]` or the codes of a categorical column, with -1 for NaN."""
    if feature_info == "none" or feature_info.startswith("["):
        return []
    return [code for code in map(int, feature_info.split(":")) if code >= 0]


def _parse_pandas_categories(
    tail: str, feature_infos: list[str], parameters: dict[str, str], trees: list[list[Node]]
) -> PandasCategories | None:
    _, has_lists, rest = tail.rpartition("\npandas_categorical:")
    if not (
        lists := [[format_category(value) for value in values] for values in (has_lists and json.loads(rest)) or ()]
    ):
        return None
    declared = {int(word) for word in parameters.get("categorical_feature", "").split(",") if word.isdigit()}
    # A threshold between integer codes is a multiple of 0.5, apart from rounding.
    splits = (node for nodes in trees for node in nodes if isinstance(node, NumericSplit))
    real_columns = {s.column for s in splits if 1e-6 < s.threshold % 0.5 < 0.5 - 1e-6 and s.threshold < MAX_CATEGORIES}
    ranges = {}
    for column, feature_info in enumerate(feature_infos):
        if not feature_info.startswith("["):
            codes = _parse_known_codes(feature_info)
            ranges[column] = ColumnRange(0, max(codes, default=-1), bool(codes) or column in declared)
        else:
            low, high = map(float, feature_info.strip("[]").split(":"))
            if low >= 0 and low.is_integer() and high.is_integer() and column not in real_columns:
                ranges[column] = ColumnRange(low, high, False)
    return PandasCategories(lists, ranges)
