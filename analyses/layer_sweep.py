"""`match-subject` and its rivals at six layers, on half as many items."""

import shutil
from dataclasses import replace

import pandas as pd
from inputs import ONE_MOVE, REPORTS, RUNS
from trained import trained_probes

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.inference.multiplicity import holm
from causalprobe.settings import DEFAULT_LAYER

RUN, REPORT = RUNS / "sweep", REPORTS / "sweep"
# Both are small for the time that they take.
LAYERS, DESIGN = (2, 4, 6, 7, 8, 10), replace(ONE_MOVE, items=30)


def by_layer(tables):
    return pd.concat(tables, names=["layer"]).reset_index("layer")


others = [layer for layer in LAYERS if layer != DEFAULT_LAYER]  # its probes are shipped
print(cp.sweep(RUN, DESIGN, layers=LAYERS, probe=trained_probes("distance", others)))
REPORT.mkdir(parents=True, exist_ok=True)
for name in ("sweep.csv", "sweep.json", "sweep.png", "report.html"):
    shutil.copy(RUN / name, REPORT)

compared = {
    layer: cp.compare(RUN / f"layer-{layer}", against=RUN / f"layer-{DEFAULT_LAYER}")
    for layer in LAYERS
}
answers = by_layer({layer: own.answers for layer, own in compared.items()})
write_csv(REPORT / "answers.csv", answers)
rivals = by_layer({layer: own.rivals for layer, own in compared.items()})
write_csv(REPORT / "rivals.csv", rivals.query("dataset == 'all'"))
differences = by_layer({layer: compared[layer].differences for layer in others})
write_csv(REPORT / "differences.csv", differences.query("primary"))

gaps = by_layer({layer: own.comparisons for layer, own in compared.items()})
gaps = gaps.query("primary and rule == 'gap'")
gaps = gaps.filter(regex="^(layer|intervention|verdict|p_value|(logit_)?ratio.*)$")
gaps["p_across_layers"] = holm(gaps["p_value"].to_numpy())
print(gaps.to_string(index=False))
write_csv(REPORT / "verdicts.csv", gaps)
