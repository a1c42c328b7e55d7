"""Netlist transformations that preserve function, one pass per file."""
