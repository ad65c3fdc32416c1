"""Renders report data as an HTML page, a figure or a notebook table."""

LANGUAGES = ("en", "zh")
