"""Raw inputs: the bus carries the user's own integer or fixed-point words, and the circuit computes the codes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tlc.model.definition import ModelDefinition, ThresholdUnit, normalise_number
from tlc.model.features import Code, EncodedInputs, Feature, NumberFeature, Term
from tlc.model.input_layout import InputField, InputLayout
from tlc.support.arrays import Bools, Floats, Ints
from tlc.support.errors import InputError
from tlc.support.limits import MAX_CODE_BITS
from tlc.support.word_format import FRACTION_BITS_RANGE, FixedPointFormat

GUARD_BITS = 6  # fraction bits of a real feature's default word beyond those of its step
MIN_RANGE_COVERAGE = 0.5  # below 1, since trainers widen a feature's range past the data


@dataclass(frozen=True, kw_only=True)
class RawInputField(InputField):
    """A numeric feature's word, with a flag above it if the value may be missing."""

    feature: NumberFeature
    format: FixedPointFormat
    code: Code
    code_field: InputField  # this feature's field in a build without raw inputs

    def to_manifest_entry(self) -> dict[str, Any]:
        word = self.format
        entry = {"name": self.feature.name, "lsb": self.lsb, "bits": word.bits, "signed": word.signed, "offset": 0}
        entry |= {"step": normalise_number(float(word.decode_words(1))), "format": str(word)}
        if not self.missing_code:
            return entry
        if self.feature.training_range and not word.signed:  # a default bus: the same keys as for a coded field
            return entry | {"bits": word.bits + 1, "max_code": word.max_word, "missing": self.missing_code}
        return entry | {"empty_bit": self.lsb + word.bits}

    @property
    def is_lossless(self) -> bool:
        """Whether rounding a value down to its word never changes its code."""
        if self.feature.has_aligned_code and self.code.step >= self.format.step:
            return True
        return self.feature.integer and self.format.fraction_bits >= 0

    @property
    def word_range(self) -> tuple[int, int]:
        """The words of the limits of the feature's `observed_range`."""
        low, high = self.format.encode_values(self.feature.observed_range).tolist()
        return low, high

    def extract_words(self, patterns: Ints) -> Ints:
        return (patterns - self.format.min_word & self.max_code) + self.format.min_word

    def quantise_words(self, words: ArrayLike) -> Ints:
        """Return the code of each word. It is monotonic in the word."""
        codes = self.code.quantise(self.format.decode_words(words))
        return np.minimum(codes, self.code_field.max_code).astype(np.int64)

    def find_first_word(self, codes: Ints) -> Ints:
        """Return the minimum word whose code is at least each of `codes`, or `max_word + 1` if there is none."""
        below = np.full(len(codes), self.format.min_word - 1)
        for bit in reversed(range(self.format.bits + 1)):
            candidate = np.minimum(below + (1 << bit), self.format.max_word)
            below = np.where(self.quantise_words(candidate) < codes, candidate, below)
        return below + 1


class RawInputLayout(InputLayout):
    """Its matrices hold each field's bit pattern. Categories and floats are as in `code_layout`."""

    def __init__(self, model: ModelDefinition, formats: Mapping[str, FixedPointFormat]) -> None:
        self.code_layout = InputLayout(model)
        fields, lsb = [], 0
        for field in self.code_layout.fields:
            feature = field.feature
            if field.bits and isinstance(feature, NumberFeature) and (code := feature.code):
                word = _check_format(
                    formats.get(feature.name) or feature.word or _choose_format(feature, code), feature
                )
                missing = 1 << word.bits if feature.missing else None
                sizes = (word.bits + feature.missing, word.bits, 0, (1 << word.bits) - 1)
                field = RawInputField(lsb, *sizes, missing, feature=feature, format=word, code=code, code_field=field)
            fields.append(replace(field, lsb=lsb))
            lsb += field.bits
        self.fields, self.bits = fields, max(lsb, 1)
        self.raw_fields = {column: field for column, field in enumerate(fields) if isinstance(field, RawInputField)}

    def encode_rows(self, rows: Floats) -> Ints:
        patterns = self.code_layout.encode_rows(rows)
        for column, field in self.raw_fields.items():
            is_missing = np.isnan(rows[:, column])
            words = field.format.encode_values(np.where(is_missing, 0, rows[:, column]))
            patterns[:, column] = np.where(is_missing, field.missing_code or 0, words & field.max_code)
        return patterns

    def convert_words_to_codes(self, patterns: Ints) -> Ints:
        codes = patterns.copy()
        for column, field in self.raw_fields.items():
            values = field.quantise_words(field.extract_words(patterns[:, column]))
            is_missing = patterns[:, column] > field.max_code
            codes[:, column] = np.where(is_missing, field.code_field.missing_code or 0, values)
        return codes

    def decode_inputs(self, codes: Ints) -> EncodedInputs:
        return self.code_layout.decode_inputs(self.convert_words_to_codes(codes))

    def find_saturated_rows(self, patterns: Ints) -> Bools:
        """Whether a row has a word outside its feature's range."""
        outside = np.zeros(len(patterns), dtype=bool)
        for column, field in self.raw_fields.items():
            words, (low, high) = field.extract_words(patterns[:, column]), field.word_range
            outside |= ((words < low) | (words > high)) & (patterns[:, column] <= field.max_code)
        return outside

    def convert_codes_to_words(self, codes: Ints) -> Ints:
        """Return bus patterns for `codes`: at random, the first or the last word that has each code."""
        patterns, generator = codes.copy(), np.random.default_rng(0)
        for column, field in self.raw_fields.items():
            is_missing, target_codes = np.divmod(codes[:, column], 1 << field.code_field.value_bits)
            is_last = generator.integers(2, size=len(codes))
            limits = field.format.encode_values([field.feature.low, field.feature.high])
            words = np.clip(field.find_first_word(target_codes + is_last) - is_last, *limits)
            patterns[:, column] = words & field.max_code | is_missing << field.value_bits
        return patterns


def has_input_words(model: ModelDefinition) -> bool:
    return any(isinstance(feature, NumberFeature) and feature.word for feature in model.features)


def check_input_words(model: ModelDefinition) -> None:
    """Raises `InputError` if the word of a feature that `model` reads covers too little of its range."""
    for feature in map(model.features.__getitem__, sorted(model.used_features)):
        if isinstance(feature, NumberFeature) and feature.word:
            _check_format(feature.word, feature)


def apply_input_formats(features: Sequence[Feature], texts: Iterable[str]) -> tuple[Feature, ...]:
    """Return `features` with new words. Each of `texts` is FORMAT for all numeric features, or NAME=FORMAT."""
    numeric_names = dict.fromkeys(feature.name for feature in features if isinstance(feature, NumberFeature))
    default_formats, named_formats = {}, {}
    for text in texts:
        name, separator, word = text.rpartition("=")
        if separator and name in numeric_names:
            named_formats[name] = FixedPointFormat.parse(word)
        elif not separator and numeric_names:
            default_formats = dict.fromkeys(numeric_names, FixedPointFormat.parse(word))
        else:
            subject = f"feature {name!r}" if separator else "feature"
            raise InputError(f"`input_format` {text}: the model has no numeric {subject}")
    formats = default_formats | named_formats
    return tuple(
        replace(feature, word=formats.get(feature.name, feature.word))
        if isinstance(feature, NumberFeature)
        else feature
        for feature in features
    )


def drop_unused_missing_flags(model: ModelDefinition, rows: Floats) -> ModelDefinition:
    """Disallow missing values in each float with a word that has none in `rows`: unlike NaN, a flag costs a bit."""
    features, dropped_terms = list(model.features), set()
    for index, feature in enumerate(features):
        if (
            isinstance(feature, NumberFeature)
            and feature.encoding
            and feature.word
            and not np.isnan(rows[:, index]).any()
        ):
            features[index] = replace(feature, missing=False)
            dropped_terms.add(Term(index, "missing"))
    units = []
    for unit in model.units:
        weights = {term: weight for term, weight in unit.weights.items() if term not in dropped_terms}
        units.append(replace(unit, weights=weights) if weights else ThresholdUnit({}, int(unit.bias > 0)))
    return replace(model, features=tuple(features), units=tuple(units)) if dropped_terms else model


def fit_code_to_interval(feature: NumberFeature, interval: FixedPointFormat) -> NumberFeature:
    """Return `feature` with a code for each word of `interval`, and clamped to that interval alone."""
    low, high = interval.get_value_range(feature.integer)
    code = Code(low, interval.step, interval.bits)
    return replace(feature, low=low, high=high, code=code, encoding=None, training_range=feature.observed_range)


def covers_range(word: FixedPointFormat, feature: Feature) -> bool:
    """Whether the model clamps every value that `word` saturates. A feature without a range counts as covered."""
    if not isinstance(feature, NumberFeature) or feature.encoding:
        return True
    low, high = word.get_value_range(feature.integer)
    return low <= feature.low and feature.high <= high


def saturates_training_values(word: FixedPointFormat, feature: Feature) -> bool:
    """Whether `word` saturates values that the model was trained on and tells apart."""
    if not isinstance(feature, NumberFeature) or not feature.training_range or covers_range(word, feature):
        return False
    return compute_range_coverage(word, feature) < 1


def compute_range_coverage(word: FixedPointFormat, feature: NumberFeature) -> float:
    """Return the fraction of the feature's observed range that `word` covers."""
    (first, last), (low, high) = word.get_value_range(feature.integer), feature.observed_range
    if first <= low and high <= last:
        return 1
    return max(min(last, high) - max(first, low), 0) / (high - low or 1)


def describe_narrow_word(word: FixedPointFormat, feature: NumberFeature) -> str:
    low, high = map(normalise_number, word.decode_words([word.min_word, word.max_word]).tolist())
    return f"{word} holds {low} to {high}, too little for {_describe_range(feature)}; give it a wider `input_format`"


def _describe_range(feature: NumberFeature) -> str:
    low, high = map(normalise_number, feature.observed_range)
    return f"{feature.name!r}, from {low} to {high}"


def _choose_format(feature: NumberFeature, code: Code) -> FixedPointFormat:
    if feature.integer:
        return FixedPointFormat.from_range(feature.low, feature.high, 0)
    fraction_bits = min(max(1 - math.frexp(code.step)[1] + GUARD_BITS, FRACTION_BITS_RANGE[0]), FRACTION_BITS_RANGE[-1])
    excess_bits = max(FixedPointFormat.from_range(feature.low, feature.high, fraction_bits).bits - MAX_CODE_BITS, 0)
    return FixedPointFormat.from_range(feature.low, feature.high, fraction_bits - excess_bits)


def _check_format(word: FixedPointFormat, feature: NumberFeature) -> FixedPointFormat:
    if word.bits > MAX_CODE_BITS:
        cause = f"needs a word of {word.bits} bits, and `raw_inputs` takes at most {MAX_CODE_BITS}"
        raise InputError(f"{_describe_range(feature)}, {cause}")
    if not covers_range(word, feature) and compute_range_coverage(word, feature) < MIN_RANGE_COVERAGE:
        raise InputError(describe_narrow_word(word, feature))
    return word
