"""Lowers a quantised model to a combinational netlist."""
