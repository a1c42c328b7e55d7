"""Trainers: each turns a data set into a model."""
