"""The default run, its samples table for data/, and its power. Needs no other script."""

import pandas as pd
import pyarrow as pa
from inputs import REPORTS, ROOT, RUNS, publish

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.runs.folder import shard_bytes

folder = RUNS / "default"
print(cp.run(folder))
publish(folder, "default", figures=["rivals", "damage"])
samples = pa.Table.from_pandas(cp.Run(folder).samples(), preserve_index=False)
(ROOT / "data" / "samples.parquet").write_bytes(shard_bytes(samples))
powers = (cp.power(folder, ratio=ratio).table for ratio in (0.75, 1.33))
write_csv(REPORTS / "calibration" / "power.csv", pd.concat(powers))
