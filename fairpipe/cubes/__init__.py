"""Rows become cubes once, and cubes add."""
