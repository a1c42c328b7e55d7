"""Formal equivalence check between a build's Verilog and its quantised model. The entry point is `proof.prove`."""
