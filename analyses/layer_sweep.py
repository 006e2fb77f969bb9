"""The study, with one radius, at layers 2, 4, 6, 7, 8 and 10. Run train_probes.py first."""

import shutil

import pandas as pd
from inputs import PROBES, REPORTS, RUNS, probe_file

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.inference.multiplicity import holm
from causalprobe.study.api.sweeping import SWEEP_LAYERS
from causalprobe.subspaces.probes.catalog import shipped_probe

trained = [layer for layer in SWEEP_LAYERS if layer != 7]  # layer 7 has the shipped ones
probes = [probe_file(layer, seed=seed) for layer in trained for seed in range(PROBES)]
probes += [shipped_probe(seed) for seed in range(PROBES)]
print(cp.sweep(RUNS / "sweep", cp.Design(radii=1), layers=SWEEP_LAYERS, probe=probes))
(REPORTS / "sweep").mkdir(parents=True, exist_ok=True)
for name in ("sweep.csv", "sweep.png", "report.html"):
    shutil.copy(RUNS / "sweep" / name, REPORTS / "sweep")

compared = {layer: cp.compare(RUNS / "sweep" / f"layer-{layer}") for layer in SWEEP_LAYERS}
answers = pd.concat({layer: own.answers for layer, own in compared.items()}, names=["layer"])
write_csv(REPORTS / "sweep" / "answers.csv", answers.reset_index("layer"))
gaps = pd.concat(own.comparisons.assign(layer=layer) for layer, own in compared.items())
gaps = gaps.query("primary and rule == 'gap'")
gaps = gaps.filter(regex="^(layer|intervention|verdict|p_value|(logit_)?ratio.*)$")
gaps["p_across_layers"] = holm(gaps["p_value"].to_numpy())
print(gaps.to_string(index=False))
write_csv(REPORTS / "sweep" / "verdicts.csv", gaps.set_index("layer").reset_index())
