"""Train on EWT the probes that the other analyses use.

`--ship` also replaces the package's own. Another processor may give other bits, and a run that was
started with the old probe cannot be resumed with the new one.
"""

import sys

from inputs import VECTORS, ewt, probe_file

from causalprobe.models.loading import load_model
from causalprobe.subspaces.probes.catalog import SHIPPED
from causalprobe.subspaces.probes.training import train_probes

model = load_model("bert-base-cased")
for kind, seed, layers in (
    ("distance", 0, [7, 2, 4, 6, 8, 10, 0]),
    ("distance", 1, [7]),
    ("distance", 2, [7]),
    ("depth", 0, [7]),
):
    for probe in train_probes(
        ewt("train"),
        dev=ewt("dev"),
        model=model,
        kind=kind,
        seed=seed,
        layers=layers,
        vectors=VECTORS,
    ):
        print(probe, flush=True)
        probe.save(probe_file(probe.layer, kind, seed))
        if "--ship" in sys.argv and (kind, seed, probe.layer) == ("distance", 0, 7):
            probe.save(SHIPPED)
