"""Estimates, clustered variances and multiplicity, on arrays and named factors alone."""
