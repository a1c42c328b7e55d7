"""The front of accuracy against area."""
