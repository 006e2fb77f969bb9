"""The default study on roberta-base, and the French example on multilingual BERT.

python analyses/other_models.py [roberta] [french]
"""

import sys

from inputs import ROOT, RUNS, ewt, publish

import causalprobe as cp

wanted = sys.argv[1:] or ["roberta", "french"]
if "roberta" in wanted:
    print(cp.run(RUNS / "roberta-base", model="roberta-base", treebank=ewt("train")))
    publish(RUNS / "roberta-base", "roberta-base", report=True)
if "french" in wanted:
    design = cp.Design(
        stimuli=ROOT / "data/french-stimuli.csv", verbs=ROOT / "data/french-verbs.csv", radii=1
    )
    # A small English treebank stands in for a French one; docs/own-data.md says what that costs.
    print(
        cp.run(RUNS / "french", design, model="bert-base-multilingual-cased", treebank=ewt("dev"))
    )
    publish(RUNS / "french", "french")
