"""The warnings about a table of samples that head every result."""

from collections.abc import Mapping, Sequence
from enum import member

from causalprobe.inference.reasons import Cause
from causalprobe.reporting.phrases import counted, listed

NAMED = 10


def _negative_pull(error: float, datasets: Sequence[str] | None) -> str:
    if datasets:
        return (
            f"In {listed(datasets)} the distractor's pull is clearly negative, so no verdict on α "
            "is given there. Check that the outcome is the wrong number's share there too."
        )
    slip = (
        f"the outcome is that of the right answer, where the wrong one's is needed (its mean is {error:.2f})"
        if error > 0.5
        else "the column swapped is inverted: it should be true where the twin's vector is put in"
    )
    return (
        f"The distractor's pull is clearly negative, so no verdict on α is given. Probably {slip}."
    )


def _low_mass(masses: Mapping[str, float], of: int, limit: float) -> str:
    named = [f"“{template or 'all items'}” ({mass:.2f})" for template, mass in masses.items()]
    if len(named) > NAMED:
        named[NAMED:] = [f"{len(named) - NAMED} more"]
    return (
        f"In {len(masses)} of {counted(of, 'template')} the verb list gets a median mass under {limit}, "
        f"so the model mostly wants another word and prob is a ratio of leftovers: {listed(named)}."
    )


def _untestable(dataset: str, factor: str | None) -> str:
    way_out = f", or leave {factor} out of --clusters" if factor else ""
    return (
        f"The dataset {dataset} has only one {factor or 'item'}, so nothing can be tested over all "
        f"datasets. Enlarge it or leave it out{way_out}."
    )


class Caution(Cause):
    """What a reader of any result must be told of the samples."""

    NEGATIVE_PULL = member(_negative_pull)
    MOSTLY_WRONG = (
        "The mean error is {error:.2f}, worse than chance. If the outcome is that "
        "of the right answer, every verdict is reversed: it should be the wrong one's."
    )
    LOW_MASS = member(_low_mass)
    SMALL_DATASET = (
        "The dataset {dataset} has only {items} items, with {levels} levels of "
        "{factor}, but counts as much as any other. That takes the pooled tests' degrees of freedom for "
        "{factor} from {otherwise} to {df:.1f}; enlarge it or leave it out."
    )
    UNTESTABLE_DATASET = member(_untestable)
