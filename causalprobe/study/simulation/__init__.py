"""Samples with known parameters."""
