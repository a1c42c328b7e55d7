"""Jinja2 templates for testbenches and simulator harnesses."""
