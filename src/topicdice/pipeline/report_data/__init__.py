"""Compute the data of a report from a model and its documents."""
