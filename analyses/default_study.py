"""The default run, its samples table for data/, and its power. Needs no other script."""

import pyarrow as pa
from inputs import REPORTS, ROOT, RUNS, publish

import causalprobe as cp
from causalprobe.store.layout import shard_bytes

folder = RUNS / "default"
print(cp.run(folder))
publish(folder, "default")
samples = pa.Table.from_pandas(cp.Run(folder).samples(), preserve_index=False)
(ROOT / "data" / "samples.parquet").write_bytes(shard_bytes(samples))
print(cp.power(folder, REPORTS / "power", ratio=0.75, simulations=1000))
