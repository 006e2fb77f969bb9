"""The clauses of effects.csv's `reason` column."""

from causalprobe.patching.verdicts import Why
from causalprobe.reporting.wording.phrases import Phrases, listed


def _of_total(margin: float) -> str:
    return f"{100 * margin:g}% of the whole input's effect"


PHRASES: Phrases = {
    Why.NO_TOTAL: "the donor's whole sentence has no clear effect to measure this one against",
    Why.BEYOND_MARGIN: lambda margin: f"the band lies beyond {_of_total(margin)}",
    Why.OPPOSES: "it works against that effect",
    Why.WITHIN_MARGIN: lambda margin: f"the band lies within ±{_of_total(margin)}",
    Why.CROSSES_MARGIN: lambda margin: f"the band crosses ±{_of_total(margin)}",
    Why.NO_WHOLE_EFFECT: "the whole vector has no clear effect, so no share is given",
    Why.NOTHING_LEARNED: "the subspace does not clearly tell its classes apart on held-out items",
    Why.CARRIES: "the share is above {margin:g} and above a random subspace's, in both orders",
    Why.CARRIES_NOTHING: "the share is within ±{margin:g} in both orders",
    Why.LIKE_RANDOM: "the share is not clearly above a random subspace's in both orders",
    Why.ONE_ORDER: lambda margin, alone: (
        f"the share is clearly above {margin:g} only when the subspace is patched "
        + ("alone" if alone else "after its complement")
    ),
    Why.SHARE_UNSETTLED: "the share is neither clearly above {margin:g} nor within ±{margin:g}",
    Why.OVERSHOOTS: (
        "the share is clearly above 1, so the patch has found a route that the model does not take"
    ),
    Why.SMALL_WHOLE: "the whole vector's own effect is within the margin",
    Why.NOT_HELD_OUT: lambda factors: f"held fixed, and so seen in learning: {listed(factors)}",
}
