"""Converts a model of an earlier format version to the current one."""

import math
from dataclasses import replace

from tlc.model.definition import Margins, ModelDefinition, Origin, ThresholdUnit
from tlc.model.features import NumberFeature
from tlc.model.margins import MAX_DENSITY, compute_sum_scale, get_default_scale
from tlc.support.fpga import LUT_INPUTS, SMALL_LUT_INPUTS

V1_TIED_DENSITY = 100  # version 1 had no `ties`, and marked them by a density above this
V1_TIE_FRACTION = 0.001
V1_MARGIN_FLOOR = 1e-6  # it raised every margin to this fraction of the largest, which an outlier makes coarse


def migrate_from_version_1(model: ModelDefinition) -> ModelDefinition:
    units = tuple(_migrate_unit(unit, model) for unit in model.units)
    origin = model.origin and _migrate_origin(model.origin)
    return replace(model, units=units, origin=origin, lut_inputs=_infer_lut_inputs(model))


def _infer_lut_inputs(model: ModelDefinition) -> int | None:
    """Version 1 did not record the LUT size, but its trainer made no truth table larger than that."""
    if not model.tables:
        return None
    return SMALL_LUT_INPUTS if all(len(table.inputs) <= SMALL_LUT_INPUTS for table in model.tables) else LUT_INPUTS


def _migrate_origin(origin: Origin) -> Origin:
    """Version 1 recorded `sparse_rows` only in the estimator's display name."""
    if origin.sparse_rows or not origin.estimator.startswith("XGB") or "PCA" in origin.estimator:
        return origin
    return replace(origin, sparse_rows="no_stored_zeros" if " on sparse rows" in origin.estimator else "refused")


def _migrate_unit(unit: ThresholdUnit, model: ModelDefinition) -> ThresholdUnit:
    """Version 1 gave the boundary density per unit of Euclidean distance."""
    if not (margins := unit.margins) or not (norm := math.hypot(*map(float, unit.weights.values()))):
        return unit
    scale, sum_range = {}, 0.0
    for term, weight in unit.weights.items():
        if term.part == "value" and isinstance(feature := model.features[term.feature], NumberFeature):
            low, high = feature.code_range
            scale[term.feature] = margins.scale.get(term.feature) or get_default_scale(feature)
            sum_range += abs(float(weight)) * (high - low)
    density = margins.boundary_density / norm * compute_sum_scale(unit, scale)
    ties = V1_TIE_FRACTION * (density > V1_TIED_DENSITY)
    if margins.boundary_density / norm * sum_range * V1_MARGIN_FLOOR > 0.01:  # the floor may have capped the density
        density /= 100 * V1_MARGIN_FLOOR
    return replace(unit, margins=Margins(float(f"{min(density, MAX_DENSITY):.3g}"), margins.location, scale, ties))
