"""Reads and writes the formats of data sets that need a Python package, for lib/datasets."""
