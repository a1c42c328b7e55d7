"""An integer surrogate for a model with float features, in which each float is its rank among the test values."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from tlc.model.definition import ModelDefinition
from tlc.model.features import Code, Encoding, NumberFeature, cast_float
from tlc.model.floats import FLOAT_BITS, encode_floats, get_encoding, get_float_threshold, make_code_unit
from tlc.support.arrays import Floats, Ints


class FloatRanks:
    """The test values are each threshold, zero, both infinities, and the floats adjacent to those."""

    def __init__(self, model: ModelDefinition) -> None:
        splits = {
            index: split
            for index, unit in enumerate(model.units)
            if (split := get_float_threshold(unit, model.features))
        }
        thresholds = defaultdict(list)
        for split in splits.values():
            thresholds[split.feature].append(split.threshold)
        features, units = list(model.features), list(model.units)
        self.values: dict[int, tuple[Encoding, Floats]] = {}
        for column, feature in enumerate(model.features):
            if encoding := get_encoding(feature):
                points = cast_float([-np.inf, 0, np.inf, *thresholds[column]], encoding)
                with np.errstate(over="ignore"):
                    values = np.unique([points, np.nextafter(points, -np.inf), np.nextafter(points, np.inf)])
                self.values[column] = encoding, values.astype(float)
                code = Code(0, 1, (len(values) - 1).bit_length())
                features[column] = NumberFeature(feature.name, 0, len(values) - 1, missing=True, code=code)
        for index, split in splits.items():
            units[index] = make_code_unit(split, int(self.values[split.feature][1].searchsorted(split.threshold)), True)
        self.model = replace(model, features=tuple(features), units=tuple(units)) if self.values else model

    def encode_ranks(self, codes: Ints, generator: np.random.Generator) -> Ints:
        """Converts ranks to IEEE 754 bits. Zero and NaN get a random sign, and an out-of-range rank random bits."""
        codes = codes.copy()
        for column, (encoding, values) in self.values.items():
            ranks, bits, count = codes[:, column], FLOAT_BITS[encoding], len(codes)
            noise = generator.integers(2**bits, size=count, dtype=np.uint64).astype(np.int64)
            numbers = values[np.minimum(ranks, len(values) - 1)]
            numbers[(numbers == 0) & (noise % 2 == 1)] = -0.0
            nans = encode_floats(np.inf, encoding) | 1 | noise * generator.integers(2, size=count)
            is_missing = ranks >> (len(values) - 1).bit_length() > 0
            codes[:, column] = np.select(
                [is_missing, ranks < len(values)], [nans, encode_floats(numbers, encoding)], noise
            )
        return codes
