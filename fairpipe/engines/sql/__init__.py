"""The engine that counts in a database.

The database groups the rows so that all of a group are alike in every way that the audit asks
about. Polars then takes one row of each group through the steps, and counts it that many times.
"""
