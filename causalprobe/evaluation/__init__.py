"""`evaluate`: errors on minimal pairs, with no intervention."""

CLEAN = "none"  # the perturbation of a pair as it was given
SCORING = ["model", "perturbation"]
COMPARISON = [*SCORING, "against"]
