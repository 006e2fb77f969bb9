"""The probes that the analyses train, each as the shipped ones were, and kept in runs/."""

from inputs import RUNS, VECTORS, ewt

from causalprobe.engine.loading import as_model
from causalprobe.settings import DEFAULT_LAYER, DEFAULT_MODEL, DEFAULT_PROBES
from causalprobe.subspaces.probes.probe import load_probe
from causalprobe.subspaces.probes.training import Training

SEEDS = range(DEFAULT_PROBES)


def trained_probes(
    name, layers=(DEFAULT_LAYER,), seeds=SEEDS, treebank=ewt, model=DEFAULT_MODEL, **options
):
    """One for each layer and seed. Those not yet kept under `name` are trained, from one pass."""

    def file(layer, seed):
        return RUNS / "probes" / f"{name}-layer{layer}-seed{seed}.safetensors"

    missing = {}
    for layer in layers:
        if own := [seed for seed in seeds if not file(layer, seed).exists()]:
            missing[layer] = own
    if missing:
        training = Training(treebank("train"), treebank("dev"), vectors=VECTORS, **options)
        for probe in training.probes(as_model(model), missing):
            print(probe, flush=True)
            probe.save(file(probe.layer, probe.training["seed"]))
    return [load_probe(file(layer, seed)) for layer in layers for seed in seeds]
