"""The assumptions of §3.2–3.4 as explicit models with verdicts."""
