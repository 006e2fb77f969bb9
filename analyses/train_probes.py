"""Train on EWT the probes that the other analyses use.

`--ship` also writes those of the package's own five that it lacks. It replaces none: another
processor may give other bits, and a run cannot be resumed with another probe than it began with.
"""

import sys
from dataclasses import replace

from inputs import VECTORS, ewt, probe_file

from causalprobe.engine.loading import load_model
from causalprobe.settings import DEFAULT_PROBES
from causalprobe.study.api.sweeping import SWEEP_LAYERS
from causalprobe.subspaces.probes.catalog import shipped_path
from causalprobe.subspaces.probes.training import train_probes

model = load_model("bert-base-cased")


def trained(seeds, **options):
    for probe in train_probes(
        ewt("train"), seeds=seeds, dev=ewt("dev"), model=model, vectors=VECTORS, **options
    ):
        print(probe, flush=True)
        yield probe


seeds = range(DEFAULT_PROBES)
for probe in trained(dict.fromkeys(SWEEP_LAYERS, seeds)):
    seed = probe.training["seed"]
    probe.save(probe_file(probe.layer, "distance", seed))
    if "--ship" in sys.argv and probe.layer == 7 and not shipped_path(seed).exists():
        # Without the tokenizer's part, which a later transformers may describe otherwise.
        replace(probe, fingerprint=probe.fingerprint.rpartition("-")[0]).save(shipped_path(seed))
for probe in trained({7: seeds}, control=True):
    probe.save(probe_file(7, "placebo", probe.training["seed"]))
for probe in trained({7: [0]}, kind="depth"):
    probe.save(probe_file(7, "depth"))
