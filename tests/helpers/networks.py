"""Random votes with the shape of those that area-aware training gives: layers of tables over the bits of the codes."""

from tlc import Model
from tlc.model.definition import ThresholdUnit, TruthTable
from tlc.model.features import Bit, Code, NumberFeature, Term

CODE_BITS = 4


def make_lut_network(random, features, layers, classes, weights, fan_in=6):
    """`layers` gives the number of tables in each hidden layer. Each class then has a voter for each of `weights`."""
    columns = [NumberFeature(f"x{i}", 0, 2**CODE_BITS, code=Code(0, 1, CODE_BITS)) for i in range(features)]
    units = [ThresholdUnit({Term(i, Bit(position)): 1}, 0) for i in range(features) for position in range(CODE_BITS)]
    voters = [{label: weight} for label in range(classes) for weight in weights]
    tables, sources = [], range(len(units))
    for layer in [*([{}] * size for size in layers), voters]:
        tables += [TruthTable(tuple(random.sample(sources, fan_in)), random.getrandbits(2**fan_in), v) for v in layer]
        sources = range(len(units) + len(tables) - len(layer), len(units) + len(tables))
    return Model(tuple(columns), tuple(range(classes)), tuple(units), tables=tuple(tables))
