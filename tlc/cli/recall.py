"""Each class's recall, as the training commands print it."""

from collections.abc import Mapping

from tlc.support.messages import quote_value


def format_recall(recalls: Mapping[str, Mapping[str, float | None] | None], title: str = "Recall") -> list[str]:
    """A table with a line per class. `recalls` maps each column's heading to its recall by label, or to None."""
    columns = {heading: recall for heading, recall in recalls.items() if recall}
    rows = [[title, *columns]]
    for label in next(iter(columns.values()), {}):
        values = (recall[label] for recall in columns.values())
        rows.append([f"  {quote_value(label)}", *("no rows" if value is None else f"{value:.2%}" for value in values)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]) for row in rows]
    return lines if columns else []
