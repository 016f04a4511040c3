"""Comparison of systems: significance tests, the HTML report and Direct Assessment."""
