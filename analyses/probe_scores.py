"""The distance and depth probes on EWT dev, beside their baselines.

The drawings quote the treebank, so they stay in runs/.
"""

from inputs import REPORTS, RUNS, VECTORS, ewt
from trained import trained_probes

import causalprobe as cp
from causalprobe.files.results import write_csv

model = cp.load_model("bert-base-cased")
for kind in ("distance", "depth"):
    result = cp.evaluate_probe(
        ewt("dev"),
        RUNS / "probe-scores" / kind,
        probe=trained_probes(kind, seeds=[0], model=model, kind=kind)[0],
        model=model,
        train=ewt("train"),
        vectors=VECTORS,
    )
    print(result)
    write_csv(REPORTS / "probes" / f"{kind}.csv", result.scores)
