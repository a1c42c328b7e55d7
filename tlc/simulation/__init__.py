"""Testbenches, simulators, and the comparison of a build with its quantised model."""
