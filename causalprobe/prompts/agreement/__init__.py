"""Sentences with a subject, a distracting noun and a verb that must agree."""

LEMMAS = ("subject", "distractor")
BINARY = ("sd", "pmv", "evv")
OUTCOMES = ("prob", *BINARY)
