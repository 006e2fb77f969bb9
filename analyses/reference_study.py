"""The reference study: the wide lexicon, 16 radii, one mirrored pair of draws."""

from inputs import REPORTS, RUNS, publish

import causalprobe as cp
from causalprobe.reporting.blocks import Picture, unfolded
from causalprobe.reporting.render import save_picture
from causalprobe.reporting.sections import report_blocks
from causalprobe.store.results import load_results

run = cp.sample(RUNS / "reference", cp.Design(items=250, radii=16))
print(cp.analyze(run, draws=6000))  # with 20 values of Δ, the chains mix more slowly
publish(RUNS / "reference", "reference", report=True)
for block in unfolded(report_blocks(load_results(RUNS / "reference"))):
    if isinstance(block, Picture) and block.name.startswith("alpha-ratios"):
        save_picture(block, REPORTS / "reference" / f"{block.name}.png")
