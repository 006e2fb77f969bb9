"""`match-subject` and its rivals, with one thing changed from the default run and set against it.

python analyses/variations.py [placebo] [paper-frames] [match-hidden]
"""

import sys
from dataclasses import replace

from inputs import DEFAULT_SAMPLES, ONE_MOVE, RUNS, publish
from trained import trained_probes

import causalprobe as cp

DESIGNS = {
    "placebo": ONE_MOVE,
    "paper-frames": replace(ONE_MOVE, templates="paper"),
    "match-hidden": replace(ONE_MOVE, match="hidden"),
}
for name in sys.argv[1:] or DESIGNS:
    probes = trained_probes(name, control=True) if name == "placebo" else None
    run = cp.sample(RUNS / name, DESIGNS[name], probe=probes)
    print(cp.compare(run, run.path, against=DEFAULT_SAMPLES))
    cp.check(run, run.path)
    publish(run.path, name)
