"""The study at layers 2, 4, 6, 7, 8 and 10. Run train_probes.py first."""

import shutil

from inputs import REPORTS, RUNS, probe_file

import causalprobe as cp

probes = [probe_file(layer) for layer in (2, 4, 6, 7, 8, 10)]
print(cp.sweep(RUNS / "sweep", cp.Design(items=30, radii=1, draws=1), probes=probes))
(REPORTS / "sweep").mkdir(parents=True, exist_ok=True)
for name in ("sweep.csv", "sweep.png", "report.html"):
    shutil.copy(RUNS / "sweep" / name, REPORTS / "sweep")
