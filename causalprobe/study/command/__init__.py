"""The study's commands."""
