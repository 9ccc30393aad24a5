"""Data of any rank as a table, and results back in the data's shape.

A `Cube` is such data, and its `Shape` is all but the numbers. Some of its dimensions count the rows. Each *cell*, which
is a place along the others, is a variable. Only `labelled.py` knows xarray, so a bare array needs NumPy alone.
"""
