"""Structural and placebo probes for patch_studies.py, from one pass over every fourth sentence of EWT."""

import gzip

import pandas as pd
from inputs import REPORTS, RUNS, VECTORS, ewt

from causalprobe import load_model, load_probe
from causalprobe.files.results import write_csv
from causalprobe.subspaces.probes.training import train_probes

LAYERS = (4, 6, 7, 9)
FOLDER = RUNS / "role-probes"

if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    sentences = gzip.decompress(ewt("train").read_bytes()).decode().strip().split("\n\n")
    quarter = FOLDER / "ewt-quarter.conllu"
    quarter.write_text("\n\n".join(sentences[::4]) + "\n\n", encoding="utf-8")
    model = load_model("bert-base-cased")
    for name in ("structural", "placebo"):
        missing = {n: [0] for n in LAYERS if not (FOLDER / f"{name}-{n}.safetensors").exists()}
        if missing:
            options = {"model": model, "vectors": VECTORS, "control": name == "placebo"}
            for probe in train_probes(quarter, seeds=missing, **options):
                print(probe, flush=True)
                probe.save(FOLDER / f"{name}-{probe.layer}.safetensors")
    probes = {path.stem: load_probe(path) for path in sorted(FOLDER.glob("*.safetensors"))}
    scores = [{"probe": name, **probe.scores} for name, probe in probes.items()]
    write_csv(REPORTS / "patch" / "role-probes.csv", pd.DataFrame(scores))
