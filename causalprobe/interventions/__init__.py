"""Interventions: where the distractor is moved to, and the hidden vector that results."""
