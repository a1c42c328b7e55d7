"""The specification of a regressor's output word."""

from tlc.model.values import ValueEncoding
from tlc.prove.graph import TRUE, Word, make_constant_word, to_terms
from tlc.prove.specification import Specification


def make_value_miter(specification: Specification, port: Word) -> int:
    """Return 1 unless `port` is the score under the model's `ValueEncoding`. Only an output format may saturate."""
    graph, encoding = specification.graph, ValueEncoding.from_model(specification.model)
    score, offset = specification.scores[0]
    terms, constant = to_terms(score, encoding.multiplier), encoding.multiplier * offset + encoding.addend
    word, shift = encoding.format, encoding.shift
    is_below = graph.make_non_negative([*terms, (TRUE, constant - (word.min_word << shift))]) ^ 1
    is_above = graph.make_non_negative([*terms, (TRUE, constant - (word.max_word + 1 << shift))])
    product, product_offset = specification.matcher.match_sum(terms, 0) if encoding.multiplier > 1 else (score, 0)
    addend = (constant + product_offset) % (1 << shift + word.bits)
    expected = graph.make_sum([*to_terms(product), (TRUE, addend)])[shift : shift + word.bits]
    if not encoding.is_scaled:
        return graph.make_or([is_below, is_above, graph.make_miter(port, expected)])
    expected = graph.make_mux(is_below, make_constant_word(word.min_word % (1 << word.bits)), expected)
    return graph.make_miter(port, graph.make_mux(is_above, make_constant_word(word.max_word), expected))
