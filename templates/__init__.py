"""Jinja2 templates for the delivered design files."""
