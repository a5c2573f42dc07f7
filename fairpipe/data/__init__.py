"""Rows: sources, transformations, row formulas as expressions, and the cube."""
