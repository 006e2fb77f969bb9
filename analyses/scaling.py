"""Time and peak memory as tables and runs grow.

python analyses/scaling.py [analysis] [any_table] [sampling]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from inputs import REPORTS

import causalprobe as cp
from causalprobe.files.results import write_csv


def measured(*arguments):
    """Run a command in a process of its own."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "causalprobe", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"causalprobe {arguments[0]} failed.")
    return {
        "command": arguments[0],
        "seconds": time.perf_counter() - start,
        "peak_gb": usage.ru_maxrss / 2**20,
    }


def analysis(scratch):
    for items in (1761, 17610):  # the default design, which has the most items for its rows
        folder = scratch / str(items)
        measured("simulate", "--out", folder, "--items", items)
        yield {"rows": cp.Run(folder).manifest["rows"]} | measured("compare", folder)


def any_table(scratch):
    """144 heads, as CSV, with one reference row a prompt."""
    rng = np.random.default_rng(0)
    for count in (1000, 10_000):
        prompts = pd.DataFrame({"prompt": range(count)})
        prompts = prompts.assign(name=rng.integers(100, size=count), template=prompts.index % 30)
        sites = [prompts.assign(run="patched", layer=a, head=b) for a, b in np.ndindex(12, 12)]
        table = pd.concat([prompts.assign(run="corrupt"), *sites])
        table.assign(y=rng.normal(size=len(table))).to_csv(scratch / "heads.csv", index=False)
        flags = "--outcome y --condition run --reference corrupt --unit prompt"
        flags += " --clusters name,template --by layer,head"
        out = scratch / str(count)
        yield {"rows": len(table)} | measured(
            "test", scratch / "heads.csv", *flags.split(), "--out", out
        )


def sampling(scratch):
    """Layer 11 is quick; what could grow with the run is the same at any layer."""
    np.save(scratch / "B.npy", np.random.default_rng(0).standard_normal((128, 768)))
    for items in (2, 20):
        folder = scratch / f"run-{items}"
        flags = ("--probe", scratch / "B.npy", "--layer", 11, "--radii", 16, "--draws", 4)
        found = measured("sample", "--out", folder, "--items", items, *flags)
        yield {"rows": cp.Run(folder).manifest["rows"]} | found


parts = {part.__name__: part for part in (analysis, any_table, sampling)}
for name in sys.argv[1:] or parts:
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(parts[name](Path(folder)))
    print(table.to_string(index=False), flush=True)
    write_csv(REPORTS / "scaling" / f"{name}.csv", table)
