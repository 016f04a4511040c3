"""The HTML report on several systems."""
