"""The study's results in words."""
