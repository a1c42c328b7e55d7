"""Size limits on inputs. docs/limits.md lists them."""

from collections.abc import Callable

from tlc.support.errors import InputError

MAX_NODES = 2_000_000  # of all trees together, with each truth table as one
MAX_WEIGHTS = 20_000_000  # of all units together
MAX_CLASSES = 10_000
MAX_LINEAR_CLASSES = 256  # each pair of them needs a unit
MAX_FEATURES = 100_000
MAX_CATEGORIES = 65_536  # of one feature
MAX_TRUTH_TABLE_INPUTS = 12

MAX_MODEL_BYTES = 500_000_000  # of a model file, tlc's own or one to import
MAX_NUMBER_LENGTH = 4_300  # characters, in a model file or a manifest; converting a number takes quadratic time
MAX_LINE_LENGTH = 50_000_000  # of a data file
MAX_VALUES_IN_MEMORY = 1_000_000_000  # of a table that is held in memory: 8 GB as float64
MAX_EXPANSION_RATIO = 200  # of a compressed data file, once past EXPANSION_ALLOWANCE bytes
EXPANSION_ALLOWANCE = 32_000_000
MAX_SKIPPED_LINES = 2_000_000  # blank, comment or repeated header lines in a data file, beyond one for each row

MAX_CODE_BITS = 53  # codes are computed in float64
MAX_VOTES = 2**60  # of a class's total, so that int64 holds the differences between totals too
MAX_EXPONENT = 300  # keeps every number, and the span between two of them, within float64
MAX_FLOAT_EXPONENT = 324  # in a unit on a float, whose threshold may be any float64
MAX_EXPLICIT_BITS = 48  # of `weight_bits`, `input_bits` and `score_bits`
MAX_SUM_BITS = 900

MAX_LATENCY = 1000
MAX_MANIFEST_LATENCY = 100_000  # `pipeline="auto"` may exceed MAX_LATENCY
MAX_MANIFEST_CELLS = 1_000_000_000_000
MAX_BUS_WIDTH = 65_536
MAX_USER_BITS = 64


def check_count(count: int, maximum: int, noun: str, minimum: int = 1) -> int:
    if count > maximum:
        raise InputError(f"{count:,} {noun} are over tlc's limit of {maximum:,}")
    if count < minimum:
        raise InputError(f"there are {count:,} {noun}, expected at least {minimum}")
    return count


def check_model_size(features: int = 0, classes: int = 0, nodes: int = 0, weights: int = 0) -> None:
    """Raise `InputError` if a count is over its limit. Counts that are not yet known may be omitted."""
    check_count(features, MAX_FEATURES, "features", 0)
    check_count(classes, MAX_CLASSES, "classes", 0)
    check_count(nodes, MAX_NODES, "nodes", 0)
    check_count(weights, MAX_WEIGHTS, "weights", 0)


def limit_number_length[T](parse: Callable[[str], T]) -> Callable[[str], T]:
    """Wraps `parse` as a `parse_int` or `parse_float` hook of `json.loads`."""

    def parse_number(text: str) -> T:
        if len(text) > MAX_NUMBER_LENGTH:
            check_count(len(text), MAX_NUMBER_LENGTH, f"characters in the number {text[:20]}...")
        return parse(text)

    return parse_number


def check_model_bytes(size: int) -> None:
    check_count(size, MAX_MODEL_BYTES, "bytes in a model file", 0)


def check_expansion(byte_count: int, compressed_byte_count: int) -> None:
    if byte_count > max(EXPANSION_ALLOWANCE, MAX_EXPANSION_RATIO * compressed_byte_count):
        raise InputError(f"its compression ratio is over tlc's limit of {MAX_EXPANSION_RATIO}; decompress it first")


def check_value_count(count: int) -> None:
    check_count(count, MAX_VALUES_IN_MEMORY, "values in a table that is held in memory", 0)
