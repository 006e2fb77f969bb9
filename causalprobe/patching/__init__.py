"""The analysis of `patch`: effects, shares and verdicts. It needs no torch."""
