"""The names that the `intervention` column gives a meaning. Any other name is a targeted arm."""

from causalprobe.files.cells import clean

IDENTITY = "identity"
BASELINE = "baseline"
MATCH_SUBJECT = "match-subject"
SWAP_SUBSPACE = "swap-subspace"
SWAP_SUBJECT = "swap-subject"
SWAP_RANDOM = "swap-random"
MATCH_RANDOM = "match-random"
AWAY_SUBJECT = "away-subject"
MATCH_OTHER = "match-other"
MATCH_ROLE = "match-role"
MATCH_RESIDUAL = "match-residual"
MATCH_PCA = "match-pca"
MATCH_COMPLEMENT = "match-complement"

UNTARGETED = (IDENTITY, BASELINE, SWAP_SUBSPACE, SWAP_SUBJECT, SWAP_RANDOM, MATCH_RANDOM)
# `match-subject`'s rivals. Those outside the probe's subspace move as far in hidden space.
BORROWING_RIVALS = (MATCH_OTHER, MATCH_ROLE, MATCH_RESIDUAL)  # which take from other items
OUTSIDE_RIVALS = (MATCH_PCA, MATCH_COMPLEMENT)
RIVALS = (AWAY_SUBJECT, *BORROWING_RIVALS, *OUTSIDE_RIVALS)
REFERENCES = (*UNTARGETED, MATCH_SUBJECT, *RIVALS)

# The lowest and highest radius of each arm that has one (§4.3).
PAPER_RADII = {
    BASELINE: (0.5, 9.0),
    "verb-spherical": (0.5, 5.0),
    "subject-spherical": (0.5, 5.0),
    "subject-verb-conical": (-2.0, 4.0),
    "distractor-verb-conical": (-2.0, 4.0),
}
# Δ(δ) is flat over the paper's radii; the last two of these show whether it has levelled off.
FAR_RADII = (36.0, 144.0, 2304.0, 9216.0)


def radii_of(name: str, bounds: tuple[float, float] | None, count: int) -> list[float]:
    """An arm's `count` radii from low to high inclusive, or the midpoint if there is one."""
    if bounds is None:
        return [0.0]
    low, high = bounds
    steps = [0.5] if count == 1 else [i / (count - 1) for i in range(count)]
    radii = [round(low + step * (high - low), 8) + 0.0 for step in steps]
    return [*radii, *FAR_RADII] if name == BASELINE else radii


def as_read(name: str) -> str:
    """An analysis takes `Match_subject` and the like for our own arm."""
    usual = clean(name).lower().replace("_", "-").replace(" ", "-")
    return usual if usual in (*REFERENCES, *PAPER_RADII) else name
