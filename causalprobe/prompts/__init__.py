"""Prompts with their regions and answers, and their tokens."""
