"""A flat, immutable, word-level netlist in which every value carries its range."""
