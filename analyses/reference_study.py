"""The reference study, and what is set beside it. The placebo needs train_probes.py first.

python analyses/reference_study.py [reference] [paper_frames] [placebo] [match_hidden]
"""

import sys

from inputs import PROBES, RUNS, probe_file, publish

import causalprobe as cp


def reference():
    run = cp.sample(RUNS / "reference", cp.Design(radii=8), probes=PROBES)
    print(cp.analyze(run))
    publish(RUNS / "reference", "reference", report=True, figures=["alpha-ratios-by-radius"])


def beside(name, probe=None, **design):
    """One radius is enough: α, γ and `match-subject` need none."""
    run = cp.sample(RUNS / name, cp.Design(radii=1, **design), probe=probe, probes=PROBES)
    usual = cp.sample(RUNS / "sweep" / "layer-7", cp.Design(radii=1), probes=PROBES)
    print(cp.compare(run, run.path, against=usual))
    cp.check(run, run.path)
    publish(run.path, name)


def paper_frames():
    beside("paper-frames", templates="paper")


def placebo():
    beside("placebo", [probe_file(7, "placebo", seed) for seed in range(PROBES)])


def match_hidden():
    beside("match-hidden", match="hidden")


parts = {part.__name__: part for part in (reference, paper_frames, placebo, match_hidden)}
for name in sys.argv[1:] or parts:
    parts[name]()
