"""A tree as a network of threshold units: its tests, an AND gate for each path, and an OR gate for each class."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tlc.data.row_encoding import encode_rows
from tlc.model.definition import Branch, Label, ModelDefinition
from tlc.model.evaluator import CHUNK_ELEMENTS, ModelEvaluator
from tlc.model.features import EncodedInputs, Term, list_terms
from tlc.support.arrays import Bools, Floats
from tlc.support.errors import InputError

MAX_AND_LAYER_ELEMENTS = 1 << 27


@dataclass(frozen=True)
class ThresholdNetwork:
    """Layer i gives 1 where `inputs @ weights[i] + biases[i] > 0`, and 0 elsewhere."""

    model: ModelDefinition
    terms: tuple[Term, ...]  # what each input is
    classes: tuple[Label, ...]  # what each output is
    weights: tuple[Floats, Floats, Floats]
    biases: tuple[Floats, Floats, Floats]

    def inputs(self, data: Any) -> Floats:
        """The first layer's inputs for a data frame, an array or a data file: a column for each of `terms`."""
        return self._encode_inputs(data).build_term_matrix(self.terms)

    def outputs(self, data: Any) -> Bools:
        """A column for each of `classes`. The first layer compares exactly, as the tree does."""
        inputs, evaluator = self._encode_inputs(data), ModelEvaluator(self.model)
        outputs = np.empty((len(inputs.values), len(self.classes)), dtype=bool)
        chunk_size = 1 + CHUNK_ELEMENTS // (1 + sum(self.weights[1].shape))
        for start in range(0, len(outputs), chunk_size):
            chunk = slice(start, start + chunk_size)
            matrix = evaluator.build_term_matrix(EncodedInputs(inputs.values[chunk], inputs.is_missing[chunk]))
            signals = np.empty((len(matrix), len(self.model.units)), dtype=bool)
            for unit in range(len(self.model.units)):
                signals[:, unit] = evaluator.evaluate_unit(unit, matrix)
            for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
                signals = signals @ weights + biases > 0
            outputs[chunk] = signals
        return outputs

    def for_class(self, label: Label) -> ThresholdNetwork:
        """Sahami's form: one output, and an AND gate only for each path that ends in this class."""
        if label not in self.classes:
            raise InputError(f"the network has no class {label!r}")
        output = self.classes.index(label)
        (tests, ands, ors), (test_biases, and_biases, or_biases) = self.weights, self.biases
        paths = ors[:, output] > 0
        return replace(
            self,
            classes=(label,),
            weights=(tests, ands[:, paths], ors[paths, output, None]),
            biases=(test_biases, and_biases[paths], or_biases[output, None]),
        )

    def _encode_inputs(self, data: Any) -> EncodedInputs:
        return EncodedInputs.from_rows(
            self.model.features, encode_rows(self.model.features, data, label=self.model.label)
        )


def build_threshold_network(model: ModelDefinition) -> ThresholdNetwork:
    if model.head.aggregation != "single_tree":
        raise InputError("only a single classification tree is a three-layer network, not a vote or a regressor")
    terms = {term: index for index, term in enumerate(list_terms(model.features))}
    for term in ModelEvaluator(model).terms:
        terms.setdefault(term, len(terms))
    tests = np.zeros((len(terms), len(model.units)))
    for column, unit in enumerate(model.units):
        tests[[terms[term] for term in unit.weights], column] = [float(weight) for weight in unit.weights.values()]

    nodes, gates, classes = model.trees[0].nodes, [], []
    stack = [(0, np.zeros(len(model.units), np.int8))]
    while stack:
        index, path = stack.pop()
        if isinstance(node := nodes[index], Branch):
            for child, sign in ((node.false, -1), (node.true, 1)):
                if path[node.unit] != -sign:  # no row takes a path that needs one unit both ways
                    stack.append((child, child_path := path.copy()))
                    child_path[node.unit] = sign
        else:
            gates.append(path)
            classes.append(node.class_index)
            if len(gates) * len(path) > MAX_AND_LAYER_ELEMENTS:
                raise InputError(
                    f"the tree is too large for dense matrices: over {MAX_AND_LAYER_ELEMENTS:,} units times paths"
                )
    ands, ors = np.array(gates, dtype=float).T, np.eye(len(model.classes))[classes]
    test_biases = np.array([float(unit.bias) for unit in model.units])
    biases = test_biases, 0.5 - (ands > 0).sum(axis=0), np.full(len(model.classes), -0.5)
    return ThresholdNetwork(model, tuple(terms), model.classes, (tests, ands, ors), biases)
