"""Compiles a model to a build directory, and reads that directory back."""
