"""A6 as a Bayesian hierarchical regression."""
