"""Presentation of models and builds: text rules, the notebook view, the HTML report and Pareto plots."""
