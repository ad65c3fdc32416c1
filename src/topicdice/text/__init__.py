"""Tokenization, vocabulary learning and word counting."""
