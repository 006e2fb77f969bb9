"""The study, with one radius, on roberta-base, on GPT-2, and in French on multilingual BERT.

python analyses/other_models.py [roberta-base] [gpt2] [french]
"""

import sys

from inputs import DATA, ROOT, RUNS, ewt, publish

import causalprobe as cp

FRENCH = {"stimuli": ROOT / "data/french-stimuli.csv", "verbs": ROOT / "data/french-verbs.csv"}
SEQUOIA = DATA / "ud-french-sequoia" / "fr_sequoia-ud-train.conllu.gz"
STUDIES = {
    "roberta-base": ("roberta-base", ewt("train"), {}),
    "gpt2": ("gpt2", ewt("train"), {}),
    "french": ("bert-base-multilingual-cased", SEQUOIA, FRENCH),
}

for name in sys.argv[1:] or STUDIES:
    model, treebank, design = STUDIES[name]
    run = cp.sample(RUNS / name, cp.Design(radii=1, **design), model=model, treebank=treebank)
    print(cp.compare(run, run.path))
    cp.check(run, run.path)
    publish(run.path, name)
