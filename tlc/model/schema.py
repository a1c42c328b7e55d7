"""The schema of `model.json`."""

from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from tlc.model.definition import SparseRows
from tlc.model.features import Encoding, NumberBase
from tlc.support.limits import MAX_CODE_BITS, MAX_EXPLICIT_BITS, MAX_TRUTH_TABLE_INPUTS, MAX_VOTES

FORMAT = "tlc-model"
VERSION = 2

Numeral = int | Decimal
Votes = dict[str, Annotated[int, Meta(ge=-MAX_VOTES, le=MAX_VOTES)]]


class Entry(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class FeatureEntry(Entry):
    name: str
    min: Numeral | None = None
    max: Numeral | None = None
    integer: bool = False
    offset: Numeral | None = None
    step: Numeral | None = None
    bits: Annotated[int, Meta(ge=0, le=MAX_CODE_BITS)] | None = None
    encoding: Encoding | None = None
    categories: list[str | int] | None = None
    missing: bool = False
    unknown: bool = False
    number_base: NumberBase = 10
    input_format: str | None = None
    training_range: tuple[Numeral, Numeral] | None = None


class MarginsEntry(Entry):
    boundary_density: Numeral = field(name="crowding")
    location: dict[str, Numeral] = field(name="centre", default={})
    scale: dict[str, Numeral] = field(name="spread", default={})
    tie_fraction: Numeral = field(name="ties", default=0)


class UnitEntry(Entry):
    weights: dict[str, Numeral | dict[str, Numeral]] | None = None
    shifted: list[tuple[str, int, Numeral]] = []  # a feature, a right shift and a weight
    if_missing: dict[str, Numeral] = {}
    bias: Numeral | None = None
    margins: MarginsEntry | None = None
    feature: str | None = None
    bit: int | None = None


class NodeEntry(UnitEntry):
    unit: int | None = None
    true: int | None = None
    false: int | None = None
    label: Any = field(name="class", default=None)
    probabilities: dict[str, Numeral] = field(name="shares", default={})
    votes: Votes | None = None


class TreeEntry(Entry):
    nodes: Annotated[list[NodeEntry], Meta(min_length=1)]


class TableEntry(Entry):
    inputs: Annotated[list[int], Meta(max_length=MAX_TRUTH_TABLE_INPUTS)]
    init: Annotated[str, Meta(pattern=r"^[0-9a-fA-F]+\Z")] = field(name="cells")
    votes: Votes = {}


class OriginEntry(Entry):
    estimator: str
    score_per_vote: Numeral = 0
    near_tie: Numeral = 0
    log_odds: bool = False
    log_odds_scale: Numeral | None = None
    sparse_rows: SparseRows | None = None


class OutputEntry(Entry):
    offset: Numeral
    step: Numeral
    sum_unit: int | None = None
    format: str | None = None


class OperatingPointEntry(Entry):
    positive: Any
    max_fpr: Numeral | None = None


class ModelEntry(Entry):
    format: str
    version: int
    features: list[FeatureEntry]
    classes: list[Any] = []
    output: OutputEntry | None = None
    label: str | None = None
    origin: OriginEntry | None = None
    units: list[UnitEntry] = []
    trees: list[TreeEntry] = []
    tables: list[TableEntry] = []
    base_votes: Votes = {}
    lut_inputs: Literal[4, 6] | None = None
    operating_point: OperatingPointEntry | None = None
    probability_bits: Annotated[int, Meta(ge=1, le=MAX_EXPLICIT_BITS)] | None = None
    family: str | None = None
