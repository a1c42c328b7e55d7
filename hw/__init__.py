"""Jinja2 templates for bus wrappers: one per language, and the files that accompany a wrapper."""
