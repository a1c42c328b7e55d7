"""Generates the test vectors of a build: rows of input codes that exercise every part of a model."""
