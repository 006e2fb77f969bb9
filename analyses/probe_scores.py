"""The distance and depth probes on EWT dev, beside their baselines. Run train_probes.py first."""

from inputs import REPORTS, VECTORS, ewt, probe_file

import causalprobe as cp

model = cp.load_model("bert-base-cased")
for kind in ("distance", "depth"):
    out, probe = REPORTS / "probes" / kind, probe_file(7, kind)
    print(
        cp.evaluate_probe(
            ewt("dev"), out, probe=probe, model=model, train=ewt("train"), vectors=VECTORS
        )
    )
