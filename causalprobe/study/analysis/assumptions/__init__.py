"""A1–A7 as explicit models, and how their checks become verdicts."""
