"""Whether a model gets an item wrong, from its margin in nats."""

# In nats. Equal scores differ by less than this from one batch, kernel or device to the next.
TIE = 1e-4


def is_wrong(margin: float) -> bool:
    return margin < -TIE


def breaks_formula(margin: float) -> bool:
    """A suite's inequalities are strict, so a tie breaks them."""
    return margin <= TIE
