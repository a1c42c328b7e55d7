"""The bit field of each feature of a quantised model on the input bus, and its codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tlc.model.definition import ModelDefinition, normalise_number
from tlc.model.features import CategoryFeature, EncodedInputs, Feature, NumberFeature
from tlc.model.floats import FLOAT_BITS, decode_floats, encode_floats, get_encoding
from tlc.support.arrays import Floats, Ints

WORD_BITS = 64


@dataclass(frozen=True)
class InputField:
    """A numeric feature's missing flag is one bit above its `value_bits`, so that it needs no decoder."""

    feature: Feature
    lsb: int
    bits: int
    value_bits: int
    min_code: int
    max_code: int  # of a value or a listed category
    missing_code: int | None
    unknown_code: int | None = None

    @classmethod
    def from_feature(cls, feature: Feature, lsb: int, is_used: bool) -> InputField:
        if not is_used:
            return cls(feature, lsb, 0, 0, 0, 0, None)
        if encoding := get_encoding(feature):
            bits = FLOAT_BITS[encoding]
            return cls(feature, lsb, bits, bits, 0, (1 << bits) - 1, None)
        if isinstance(feature, NumberFeature):
            assert feature.code is not None
            low, high = map(int, feature.code_range)
            bits = feature.code.bits
            return cls(feature, lsb, bits + feature.missing, bits, low, high, 1 << bits if feature.missing else None)
        category_count = len(feature.categories)
        last = category_count - 1 + feature.missing + feature.unknown
        bits = max(1, last.bit_length())
        missing = category_count if feature.missing or feature.unknown else None
        return cls(feature, lsb, bits, bits, 0, category_count - 1, missing, last if feature.unknown else None)

    @property
    def special_codes(self) -> list[int]:
        return sorted({code for code in (self.missing_code, self.unknown_code) if code is not None})

    def to_manifest_entry(self) -> dict[str, Any]:
        entry: dict[str, Any] = {"name": self.feature.name, "lsb": self.lsb, "bits": self.bits}
        if not self.bits:
            return entry
        if isinstance(self.feature, CategoryFeature):
            entry["categories"] = list(self.feature.categories)
        elif self.feature.encoding:
            entry["encoding"] = self.feature.encoding
        elif code := self.feature.code:
            entry |= {"signed": False, "offset": normalise_number(code.offset), "step": normalise_number(code.step)}
            if self.max_code < (1 << self.bits) - 1:
                entry["max_code"] = self.max_code
        special = {"missing": self.missing_code, "unknown": self.unknown_code}
        return entry | {key: code for key, code in special.items() if code is not None}


class InputLayout:
    """The `fields` of the input bus. A code matrix holds integers, with a column per feature."""

    def __init__(self, model: ModelDefinition) -> None:
        used = model.used_features
        fields, lsb = [], 0
        for index, feature in enumerate(model.features):
            fields.append(InputField.from_feature(feature, lsb, index in used))
            lsb += fields[-1].bits
        self.fields: Sequence[InputField] = fields
        self.bits = max(lsb, 1)

    def encode_rows(self, rows: Floats) -> Ints:
        """Convert a row matrix to a code matrix, as the user's logic does before the circuit."""
        codes = np.zeros(rows.shape, dtype=np.int64, order="F")
        for column, field in enumerate(self.fields):
            if not field.bits:
                continue
            values = rows[:, column]
            if encoding := get_encoding(field.feature):
                codes[:, column] = encode_floats(values, encoding)
                continue
            if isinstance(field.feature, CategoryFeature):
                values = np.where(values > field.max_code, field.unknown_code or 0, values)
            elif code := field.feature.code:
                values = np.minimum(code.quantise(values), field.max_code)
            codes[:, column] = np.where(np.isnan(values), field.missing_code or 0, values)
        return codes

    def decode_inputs(self, codes: Ints) -> EncodedInputs:
        """Decode any bus pattern. A code above `max_code` is not clamped, and matches no category."""
        values = np.array(codes, dtype=float, order="F")
        is_missing = np.zeros(codes.shape, dtype=bool, order="F")
        for column, field in enumerate(self.fields):
            if isinstance(field.feature, CategoryFeature):
                is_missing[:, column] = codes[:, column] == field.missing_code
            elif field.feature.encoding:
                floats = decode_floats(codes[:, column], field.feature.encoding)
                is_missing[:, column] = np.isnan(floats)
                values[:, column] = np.where(is_missing[:, column], 0, floats)
            elif field.min_code or field.missing_code:
                is_missing[:, column] = codes[:, column] >> field.value_bits
                min_codes = field.min_code * ~is_missing[:, column]
                values[:, column] = np.maximum(codes[:, column] & (1 << field.value_bits) - 1, min_codes)
        return EncodedInputs(values, is_missing)

    def pack_codes(self, codes: Ints) -> NDArray[np.uint8]:
        """Return each row's bus value as little-endian bytes, padded to a multiple of 64 bits."""
        words = np.zeros((len(codes), -(-self.bits // WORD_BITS)), dtype="<u8")
        for column, field in enumerate(self.fields):
            if field.bits:
                word, shift = divmod(field.lsb, WORD_BITS)
                values = codes[:, column].astype(np.uint64)
                words[:, word] |= values << shift
                if shift + field.bits > WORD_BITS:
                    words[:, word + 1] |= values >> WORD_BITS - shift
        return words.view(np.uint8)
