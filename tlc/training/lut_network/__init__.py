"""Trains a network of LUTs within an area budget."""
