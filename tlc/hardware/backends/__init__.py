"""Emits a netlist as source code, one back end per target."""
