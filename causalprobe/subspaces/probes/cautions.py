"""What every result that rests on a probe must say about it."""

from pathlib import Path

from causalprobe.files.writing import sha256
from causalprobe.subspaces.probes.probe import Probe
from causalprobe.subspaces.probes.scores import MAIN_SCORE, SCORE_NAMES

# For probes that record no chain of their own: the chain on EWT's development set (reports/probes).
ENGLISH_CHAIN = {"uuas": 0.43, "root_accuracy": 0.26}


def placebo_caution(subject: str = "The probe") -> str:
    return (
        f"{subject} is a placebo: it learned meaningless trees, so what is found with it says "
        "nothing about syntax."
    )


def seen_caution(probe: Probe, stimuli: str | Path | None) -> str | None:
    """A sentence if the stimuli are the probe's treebank. A packed copy is known by its name."""
    if stimuli is None or not (path := Path(stimuli)).is_file():
        return None
    trained_on = Path(probe.training.get("treebank", ""))
    same_name = path.name in (trained_on.name, trained_on.stem) or path.stem == trained_on.name
    if not same_name and probe.training.get("sha256") != sha256(path):
        return None
    return (
        f"The stimuli's file has the name or the content of {trained_on}, on which a probe was "
        "trained, so it may have learned these very trees. Train the probes on other sentences."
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
