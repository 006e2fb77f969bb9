"""The reference study: the wide lexicon, 16 radii, one mirrored pair of draws."""

from functools import partial

from inputs import REPORTS, RUNS, publish

import causalprobe as cp
from causalprobe.reporting import figures
from causalprobe.reporting.blocks import Picture
from causalprobe.reporting.render import save_picture

run = cp.sample(RUNS / "reference", cp.Design(items=250, radii=16))
result = cp.analyze(run, draws=6000)  # with 20 values of Δ, the chains mix more slowly
print(result)
publish(RUNS / "reference", "reference", report=True)
gaps = result.comparisons.query("primary and rule == 'gap'")
picture = Picture("alpha-ratios", "", partial(figures.ratios, gaps, cp.Margins().ratio))
save_picture(picture, REPORTS / "reference" / "alpha-ratios.png")
gaps = result.comparisons.query(
    "dataset == 'all' and rule == 'gap' and radius.notna() and intervention != 'match-subject'"
)
picture = Picture("by-radius", "", partial(figures.ratios_by_radius, gaps, cp.Margins().ratio))
save_picture(picture, REPORTS / "reference" / "alpha-ratios-by-radius.png")
