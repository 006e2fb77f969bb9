"""The study on dropout probes (Tucker et al. 2022), beside the shipped ones on the same items."""

import numpy as np
import pandas as pd
from inputs import DEFAULT_SAMPLES, ONE_MOVE, REPORTS, RUNS, publish
from trained import SEEDS, trained_probes

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.subspaces.probes.catalog import shipped_probe

RATE = 0.5  # the usual rate, fixed before any result was seen; no other was tried


def overlap(rows, other_rows):
    """The mean squared cosine of the angles between two subspaces; by chance, rank over width."""
    one, other = (np.linalg.qr(x.T).Q for x in (rows, other_rows))
    return np.square(one.T @ other).sum() / len(rows)


def row(probe):
    return {
        "dropout": probe.dropout,
        "seed": probe.training["seed"],
        "probe": probe.label,
        "uuas": probe.scores["uuas"],
        "spearman": probe.scores["spearman"],
        "overlap_with_components": overlap(probe.B, probe.components),
    }


plain, dropped = map(shipped_probe, SEEDS), trained_probes("dropout", dropout=RATE)
run = cp.sample(RUNS / "dropout", ONE_MOVE, probe=dropped)
print(cp.compare(run, run.path, against=DEFAULT_SAMPLES))
cp.check(run, run.path)
publish(run.path, "dropout")
write_csv(REPORTS / "dropout" / "probes.csv", pd.DataFrame(map(row, [*plain, *dropped])))
