"""Readers for data files and for tables in memory."""
