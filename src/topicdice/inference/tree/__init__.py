"""Inference for topic trees."""
