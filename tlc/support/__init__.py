"""Errors, limits, files, progress, identifiers and external tools. Nothing here knows of models or circuits."""
