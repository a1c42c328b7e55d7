"""Converts other libraries' models. A parser in `sources` gives a `SourceModel`, and `convert` a tlc model."""
