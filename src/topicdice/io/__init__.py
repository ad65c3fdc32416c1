"""Readers of input, writers of results, and the archive format of saved models."""
