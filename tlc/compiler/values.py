"""The rounding of a regressor's values that the options ask for, and the manifest's description of `value_o`."""

import math

from tlc.compiler.manifest import ValuePort
from tlc.compiler.options import BuildOptions
from tlc.model.definition import ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.model.fixed_point import RawInputLayout
from tlc.model.input_layout import InputLayout
from tlc.model.value_rounding import RoundedModel, check_output_format, round_values
from tlc.model.values import ValueEncoding
from tlc.quantisation.uniform_rows import sample_uniform_rows
from tlc.support.arrays import Floats
from tlc.support.errors import InputError
from tlc.support.word_format import FixedPointFormat

CLASSIFIER_OPTIONS = ("scores", "margin", "threshold_port")


def apply_value_options(model: ModelDefinition, options: BuildOptions, rows: Floats | None) -> RoundedModel:
    """Apply `output_format` and `score_bits` to a regressor. Raises `InputError` for an option of the other task."""
    if not (output := model.value_output):
        if options.output_format is not None:
            raise InputError("`output_format` needs a regressor, and this model is a classifier")
        return RoundedModel(model, 0)
    if name := next((name for name in CLASSIFIER_OPTIONS if getattr(options, name)), None):
        raise InputError(f"`{name}` needs a classifier, and this model is a regressor")
    if options.score_bits is not None and (model.tables or output.sum_unit is not None):
        raise InputError("`score_bits` narrows the leaves of trees, and this regressor has LUTs or a weighted sum")
    if options.output_format and str(FixedPointFormat.parse(options.output_format)) != output.format:
        values = ModelEvaluator(model).compute_values(sample_uniform_rows(model) if rows is None else rows)
        check_output_format(options.output_format, values)
    return round_values(model, options.output_format, options.score_bits)


def bound_word_error(model: ModelDefinition, layout: InputLayout) -> int:
    """The largest change in a regressor's weighted sum from rounding its features down to their input words."""
    if model.sum_unit is None or not isinstance(layout, RawInputLayout):
        return 0
    fields = {index: field for index, field in layout.raw_fields.items() if not field.is_lossless}
    return sum(
        abs(int(weight)) * math.ceil(field.format.step / field.code.step)
        for term, weight in model.units[model.sum_unit].weights.items()
        if (field := fields.get(term.feature)) and term.part != "missing"
    )


def describe_value_port(model: ModelDefinition) -> ValuePort | None:
    if not model.value_output:
        return None
    encoding = ValueEncoding.from_model(model)
    return ValuePort(encoding.format.bits, encoding.format.signed, encoding.offset, encoding.step)
