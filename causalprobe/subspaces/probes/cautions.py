"""What every result that rests on a probe must say about it."""

from causalprobe.subspaces.probes.probe import Probe
from causalprobe.subspaces.probes.scores import MAIN_SCORE, SCORE_NAMES

# For probes that record no chain of their own: the chain on EWT's development set (reports/probes).
ENGLISH_CHAIN = {"uuas": 0.43, "root_accuracy": 0.26}


def placebo_caution(subject: str = "The probe") -> str:
    return (
        f"{subject} is a placebo: it learned meaningless trees, so what is found with it says "
        "nothing about syntax."
    )


def caution(probe: Probe) -> str | None:
    """A sentence if the probe is a placebo, loses to the left-to-right chain, or came with one."""
    if "caution" in probe.training:
        return str(probe.training["caution"])
    if probe.placebo:
        return placebo_caution()  # unnamed, since a run's probes are all placebos or none
    main = MAIN_SCORE.get(probe.kind)
    if main not in probe.scores:
        return None
    chain = probe.scores.get(f"chain_{main}", ENGLISH_CHAIN[main])
    if not probe.scores[main] < chain:
        return None
    where = "the same sentences" if f"chain_{main}" in probe.scores else "English web text"
    return (
        f"The probe {probe.label} loses to a left-to-right chain: its held-out {SCORE_NAMES[main]} "
        f"is {probe.scores[main]:.2f}, and the chain's on {where} is {chain:.2f}, so its subspace "
        "cannot be taken for syntax."
    )
