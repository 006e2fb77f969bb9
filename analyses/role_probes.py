"""Structural and placebo probes for patch_studies.py, from one pass over every fourth sentence of EWT."""

import gzip
from itertools import product

import pandas as pd
from inputs import REPORTS, RUNS, VECTORS, ewt

import causalprobe as cp
from causalprobe.engine.loading import as_model
from causalprobe.files.results import write_csv
from causalprobe.subspaces.probes.training import Training

MODELS = {"bert": "bert-base-cased", "gpt2": "gpt2"}
LAYERS = {"bert": (4, 6, 7, 9), "gpt2": (6,)}
KINDS = ("structural", "placebo")
FOLDER = RUNS / "role-probes"


def _file(key, kind, layer):
    return FOLDER / f"{key}-{kind}-{layer}.safetensors"


def probes(key, kinds=KINDS, layers=None):
    return [
        cp.load_probe(_file(key, kind, layer)) for kind in kinds for layer in layers or LAYERS[key]
    ]


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    sentences = gzip.decompress(ewt("train").read_bytes()).decode().strip().split("\n\n")
    quarter = FOLDER / "ewt-quarter.conllu"
    quarter.write_text("\n\n".join(sentences[::4]) + "\n\n", encoding="utf-8")
    for key, kind in product(MODELS, KINDS):
        if missing := {layer: [0] for layer in LAYERS[key] if not _file(key, kind, layer).exists()}:
            training = Training(quarter, control=kind == "placebo", vectors=VECTORS)
            for probe in training.probes(as_model(MODELS[key]), missing):
                print(probe, flush=True)
                probe.save(_file(key, kind, probe.layer))
    scores = [
        {"model": p.model, "layer": p.layer, "placebo": p.placebo, **p.scores}
        for key in MODELS
        for p in probes(key)
    ]
    write_csv(REPORTS / "patch" / "role-probes.csv", pd.DataFrame(scores))
