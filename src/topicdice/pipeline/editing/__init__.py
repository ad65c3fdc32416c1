"""Merge, split, drop and rename the topics of a fitted model, and remove its words."""
