"""Simulation patterns for the input bus. They select match candidates and find easy counterexamples."""

import numpy as np

from tlc.compiler.directory import BuildDirectory
from tlc.model.definition import ModelDefinition
from tlc.model.features import CategoryFeature, Term
from tlc.prove.graph import PATTERN_COUNT
from tlc.support.arrays import Floats

RANDOM_BITS_FRACTION = 0.3  # the other patterns are encoded rows
MISSING_FRACTION = 0.03
RANGE_EXTENSION = 0.03  # beyond each end of a feature's range, as a fraction of it


def sample_input_signatures(build: BuildDirectory) -> list[int]:
    """Return a signature for each bit of the input bus."""
    random, model, layout = np.random.default_rng(0), build.model, build.input_layout
    rows = np.column_stack([_sample_feature(model, index, random) for index in range(len(model.features))])
    bits = np.unpackbits(layout.pack_codes(layout.encode_rows(rows)), axis=1, count=layout.bits, bitorder="little")
    indices = np.flatnonzero(random.random(PATTERN_COUNT) < RANDOM_BITS_FRACTION)
    bits[indices] = random.random((len(indices), layout.bits)) < random.choice([0.1, 0.5, 0.5, 0.9], (len(indices), 1))
    return [int.from_bytes(np.packbits(column, bitorder="little").tobytes(), "little") for column in bits.T]


def _sample_feature(model: ModelDefinition, index: int, random: np.random.Generator) -> Floats:
    feature = model.features[index]
    if isinstance(feature, CategoryFeature):
        values = random.integers(len(feature.categories) + feature.unknown, size=PATTERN_COUNT).astype(float)
    elif feature.encoding:
        term = Term(index)
        thresholds = [-float(unit.bias) / float(unit.weights[term]) for unit in model.units if unit.weights.get(term)]
        values = random.choice([0.0, *thresholds], PATTERN_COUNT)
        values *= random.choice([1 - 1e-6, 1, 1 + 1e-6], PATTERN_COUNT)
    else:
        # Half of the values are near the centre of the range, where decision boundaries are densest.
        central = random.beta(4, 4, PATTERN_COUNT)
        uniform = random.uniform(-RANGE_EXTENSION, 1 + RANGE_EXTENSION, PATTERN_COUNT)
        fractions = np.where(np.arange(PATTERN_COUNT) % 2, central, uniform)
        values = feature.low * (1 - fractions) + feature.high * fractions
    return np.where(random.random(PATTERN_COUNT) < MISSING_FRACTION * feature.missing, np.nan, values)
