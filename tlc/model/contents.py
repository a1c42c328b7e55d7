"""Separates a LUT network's contents, which a reloadable circuit stores, from its structure, which is fixed."""

from dataclasses import replace

from tlc.model.definition import ModelDefinition
from tlc.model.features import Feature, NumberFeature
from tlc.model.integer_scores import BinaryScore
from tlc.support.messages import quote_value


def is_lut_network(model: ModelDefinition) -> bool:
    return bool(model.tables) and not model.trees


def count_threshold_bits(score: BinaryScore) -> int:
    """The width of every threshold, up to the one that no score reaches."""
    return (score.max_word + 1).bit_length()


def list_contents(model: ModelDefinition) -> list[tuple[int, int]]:
    """The input count and `init` of each table. With two classes, each threshold bit follows as a table of 0 inputs."""
    contents = [(len(table.inputs), table.init) for table in model.tables]
    if len(model.classes) == 2:
        score = BinaryScore.from_model(model)
        contents += [(0, score.threshold >> position & 1) for position in range(count_threshold_bits(score))]
    return contents


def erase_contents(model: ModelDefinition) -> ModelDefinition:
    """Return `model` without its contents, and without the metadata that its circuit does not depend on."""
    is_binary = len(model.classes) == 2
    point = model.operating_point
    return replace(
        model,
        features=tuple(map(_erase_training_range, model.features)),
        tables=tuple(replace(table, init=0) for table in model.tables),
        base_votes={} if is_binary else model.base_votes,
        operating_point=replace(point, max_fpr=None) if point and not point.positive else None,
        label=None,
        origin=None,
        family=None,
    )


def _erase_training_range(feature: Feature) -> Feature:
    return replace(feature, training_range=None) if isinstance(feature, NumberFeature) else feature


def copy_contents(source: ModelDefinition, destination: ModelDefinition) -> ModelDefinition:
    """Return `destination` with the contents and the training ranges of `source`, which has the same structure."""
    features = tuple(
        replace(old, training_range=new.training_range)
        if isinstance(old, NumberFeature) and isinstance(new, NumberFeature)
        else old
        for old, new in zip(destination.features, source.features, strict=True)
    )
    tables = tuple(replace(old, init=new.init) for old, new in zip(destination.tables, source.tables, strict=True))
    return replace(
        destination,
        features=features,
        tables=tables,
        base_votes=source.base_votes,
        operating_point=source.operating_point,
        label=source.label,
    )


def find_structural_difference(model: ModelDefinition, reference: ModelDefinition) -> str | None:
    """Describe the first part of `model`, other than its contents, that is not as in `reference`."""
    model, reference = erase_contents(model), erase_contents(reference)
    for name in ("classes", "features", "trees", "units", "tables"):
        actual, expected = getattr(model, name), getattr(reference, name)
        if len(actual) != len(expected):
            return f"the number of {name} is {len(actual)}, not {len(expected)}"
        for index, (item, expected_item) in enumerate(zip(actual, expected, strict=True)):
            if item != expected_item:
                return f"{name}[{index}]{f' ({quote_value(item.name)})' if name == 'features' else ''} differs"
    names = ("base_votes", "operating_point", "value_output")
    return next((f"{name} differs" for name in names if getattr(model, name) != getattr(reference, name)), None)
