"""The defaults of the study's analysis."""

EQUIVALENCE = (0.8, 1.25)  # α_a/α within these is `equivalent`
POSTERIOR_DRAWS = 1500  # per chain
LOW_MASS = 0.3  # a template whose median `mass` is below this does not call for a verb of the list
