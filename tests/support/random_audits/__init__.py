"""Seeded random audits, all SYNTHETIC. `features.py` says how to add to them."""
