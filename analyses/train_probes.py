"""Train on EWT the probes that the other analyses use."""

from inputs import PROBES, VECTORS, ewt, probe_file

from causalprobe.engine.loading import load_model
from causalprobe.study.api.sweeping import SWEEP_LAYERS
from causalprobe.subspaces.probes.training import train_probes

model = load_model("bert-base-cased")


def train(name, seeds, **options):
    for probe in train_probes(
        ewt("train"), seeds=seeds, dev=ewt("dev"), model=model, vectors=VECTORS, **options
    ):
        print(probe, flush=True)
        probe.save(probe_file(probe.layer, name, probe.training["seed"]))


train("distance", dict.fromkeys(SWEEP_LAYERS, range(PROBES)))
train("placebo", {7: range(PROBES)}, control=True)
train("depth", {7: [0]}, kind="depth")
