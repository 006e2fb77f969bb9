"""The study, with one radius, on roberta-base, on GPT-2, and in French on multilingual BERT.

python analyses/other_models.py [roberta-base] [gpt2] [french] [gpt2-placebo]
"""

import sys

from inputs import DATA, PROBES, ROOT, RUNS, VECTORS, ewt, publish

import causalprobe as cp
from causalprobe.subspaces.probes.training import train_probes

FRENCH = {"stimuli": ROOT / "data/french-stimuli.csv", "verbs": ROOT / "data/french-verbs.csv"}
SEQUOIA = DATA / "ud-french-sequoia" / "fr_sequoia-ud-train.conllu.gz"
STUDIES = {
    "roberta-base": ("roberta-base", ewt("train"), {}),
    "gpt2": ("gpt2", ewt("train"), {}),
    "french": ("bert-base-multilingual-cased", SEQUOIA, FRENCH),
}


def study(name, against=None):
    model, treebank, design = STUDIES[against or name]
    probes = {"treebank": treebank, "probes": PROBES}
    if against:
        seeds, lm = {7: range(PROBES)}, cp.load_model(model)
        placebos = train_probes(treebank, seeds=seeds, model=lm, vectors=VECTORS, control=True)
        probes = {"probe": list(placebos)}
    run = cp.sample(RUNS / name, cp.Design(radii=1, **design), model=model, **probes)
    print(cp.compare(run, run.path, against=against and RUNS / against))
    cp.check(run, run.path)
    publish(run.path, name)


for name in sys.argv[1:] or [*STUDIES, "gpt2-placebo"]:
    study(name, against="gpt2" if name == "gpt2-placebo" else None)
