"""The distance and depth probes on EWT dev, beside their baselines. Run train_probes.py first.

The drawings quote the treebank, so they stay in runs/.
"""

from inputs import REPORTS, RUNS, VECTORS, ewt, probe_file

import causalprobe as cp
from causalprobe.files.results import write_csv

model = cp.load_model("bert-base-cased")
for kind in ("distance", "depth"):
    result = cp.evaluate_probe(
        ewt("dev"),
        RUNS / "probe-scores" / kind,
        probe=probe_file(7, kind),
        model=model,
        train=ewt("train"),
        vectors=VECTORS,
    )
    print(result)
    write_csv(REPORTS / "probes" / f"{kind}.csv", result.scores)
