"""The study's public functions."""
