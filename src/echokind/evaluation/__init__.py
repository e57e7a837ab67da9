"""Stress tests, audits and comparisons, as plain data."""
