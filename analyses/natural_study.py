"""The study on a treebank's own sentences, with probes that were trained on the rest of it.

python analyses/natural_study.py [english] [french] [--probes | --read]

`--probes` stops once the probes are trained. `--read` prints the fifty stimuli whose labels are the
last round of reports/natural-labels.csv. No sentence of a treebank is published.
"""

import gzip
import json
import sys
from dataclasses import replace
from itertools import product
from operator import attrgetter

import numpy as np
import pandas as pd
from inputs import REPORTS, ROOT, RUNS, VECTORS, ewt, publish, sequoia

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.files.text import open_file
from causalprobe.prompts.treebank.parses import read_parses
from causalprobe.prompts.treebank.stimuli import natural_stimuli
from causalprobe.subspaces.probes import training
from causalprobe.subspaces.probes.treebank import read_treebank
from causalprobe.subspaces.probes.vectors import word_vectors

LAYER, RANK, PROBES, ITEMS, READING_SEED = 7, 128, 8, 60, 3
STUDIES = {  # a model, and a treebank's parts: for training, for scoring, and any other
    "english": ("bert-base-cased", [ewt(part) for part in ("train", "dev", "test")]),
    "french": ("bert-base-multilingual-cased", [sequoia("train"), sequoia("dev")]),
}


def joined(parts, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(gzip.decompress(part.read_bytes()) for part in parts))
    return path


def usable(treebank):
    with open_file(treebank) as file:
        return [stimulus for stimulus in natural_stimuli(file) if not stimulus.fault]


def print_sample(treebank):
    stimuli = sorted(usable(treebank), key=attrgetter("sort_key"))
    for index in np.random.default_rng(READING_SEED).permutation(len(stimuli))[:50]:
        print(stimuli[index].name)
        for subject, distractor in product((False, True), repeat=2):
            print("   ", stimuli[index].write(subject, distractor, subject).text)


def used_sentences(treebank):
    """By their words, since a treebank may repeat a sentence under another sent_id."""
    names = {stimulus.name for stimulus in usable(treebank)}
    with open_file(treebank) as file:
        parses = [p for p in read_parses(file) if p.comments["sent_id"] in names]
    return {tuple(word.form for word in parse.words) for parse in parses}


def train(model, parts, treebank, files):
    used = used_sentences(treebank)
    whole, dev = (word_vectors(model, read_treebank(p), [LAYER], VECTORS) for p in parts[:2])
    pairs = zip(whole.layer(LAYER), whole.trees, strict=True)
    words, trees = map(list, zip(*(p for p in pairs if p[1].words not in used), strict=True))
    components = training.principal_components(words, RANK)
    epochs = training.default_epochs(len(trees))
    recipe = {"treebank": f"{parts[0].name} less the stimuli", "sentences": len(trees)}
    for seed, file in files.items():
        probe = cp.Probe(
            training.fit_matrix("distance", words, trees, rank=RANK, epochs=epochs, seed=seed),
            LAYER,
            model.name,
            model.fingerprint,
            tree_distances=True,
            training=recipe | {"epochs": epochs, "seed": seed},
            components=components,
        )
        scores = training._held_out_scores(probe, dev.layer(LAYER), dev.trees)
        replace(probe, scores=scores).save(file)
        print(seed, len(trees), scores, flush=True)


def remove_sentences(report):
    """The record's example goes, and counts of their reasons replace the dropped items."""
    record = json.loads((report / "analysis.json").read_bytes())
    record["samples"]["example"] = None
    (report / "analysis.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    table = pd.read_csv(report / "dropped.csv")
    table["reason"] = table["reason"].str.replace(r"""(?<!\w)(['"]).+\1(?= )""", "…", regex=True)
    counts = table.value_counts(["dataset", "reason"]).reset_index(name="items")
    write_csv(report / "dropped.csv", counts)


def study(language):
    name, (model_name, parts) = f"natural-{language}", STUDIES[language]
    folder = RUNS / f"{name}-inputs"
    treebank = joined(parts, folder / f"{language}.conllu")
    if "--read" in sys.argv:
        return print_sample(treebank)
    model = cp.load_model(model_name)
    files = {seed: folder / f"seed{seed}.safetensors" for seed in range(PROBES)}
    if missing := {seed: file for seed, file in files.items() if not file.exists()}:
        train(model, parts, treebank, missing)
    if "--probes" in sys.argv:
        return None
    verbs = ROOT / "data" / "french-verbs.csv" if language == "french" else None
    design = cp.Design(stimuli=treebank, verbs=verbs, arms="match-subject", radii=1, items=ITEMS)
    run = cp.sample(RUNS / name, design, model=model, probe=list(files.values()))
    print(cp.compare(run, run.path))
    cp.check(run, run.path)
    publish(run.path, name)
    return remove_sentences(REPORTS / name)


for language in [name for name in sys.argv[1:] if name in STUDIES] or STUDIES:
    study(language)
