"""`match-subject` and its rivals on GPT-2, on roberta-base, and in French on multilingual BERT.

python analyses/other_models.py [gpt2] [roberta-base] [french] [gpt2-placebo]
"""

import sys
from dataclasses import replace

from inputs import ONE_MOVE, ROOT, RUNS, publish, sequoia
from trained import trained_probes

import causalprobe as cp

FRENCH = replace(
    ONE_MOVE, stimuli=ROOT / "data/french-stimuli.csv", verbs=ROOT / "data/french-verbs.csv"
)


def study(name, model, design=ONE_MOVE, against=None, **training):
    probes = trained_probes(name, model=model, **training)
    run = cp.sample(RUNS / name, design, model=model, probe=probes)
    print(cp.compare(run, run.path, against=against))
    cp.check(run, run.path)
    publish(run.path, name)


STUDIES = {
    "gpt2": {"model": "gpt2"},
    "roberta-base": {"model": "roberta-base"},
    "french": {"model": "bert-base-multilingual-cased", "design": FRENCH, "treebank": sequoia},
    "gpt2-placebo": {"model": "gpt2", "control": True, "against": RUNS / "gpt2"},
}
for name in sys.argv[1:] or STUDIES:
    study(name, **STUDIES[name])
