"""How often a map of 144 heads holds a false sign, with few templates or with unnamed ones.

The items' noise is real: that of `ioi.py directions`, which must run first. A template's own effect
is normal, with the SD of the site's items.
"""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from inputs import REPORTS, RUNS, rate
from ioi import ALIKE, PLACES, THINGS

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.inference.judging import Judge
from causalprobe.prompts.factors import PAIR
from causalprobe.prompts.ioi import NAMES, TEMPLATES
from causalprobe.prompts.plain import PlainRow, plain_pairs
from causalprobe.prompts.scopes import scopes

MAPS, ITEMS = 400, 120


def real_noise():
    """(sites, items), with a mean of 0 and an SD of 1 at each site."""
    samples = cp.Run(RUNS / "ioi" / "directions").samples().query("direction == 'noising'")
    effects = (samples["patched"] - samples["base"]).to_numpy(float).reshape(-1, 144).T
    return (effects - effects.mean(1, keepdims=True)) / effects.std(1, keepdims=True)


def named(template, _rng):
    return pd.DataFrame({"dataset": "d", "template": template, PAIR: range(ITEMS)}).astype(str), []


def unnamed(texts):
    """Only the repeated name differs within a pair."""

    def table(template, rng):
        rows = []
        for row, number in enumerate(template):
            a, b, c = rng.choice(NAMES, 3, replace=False)
            words = {"place": rng.choice(PLACES), "thing": rng.choice(THINGS)}
            prompts = (texts[number].format(f"{a} and {b}", name, **words) for name in (b, c))
            rows.append(PlainRow("d", *prompts, (f" {a}",), (f" {b}",), {PAIR: f"{row:03}"}, ""))
        pairs = plain_pairs(rows, SimpleNamespace(causal=True), chat=False)
        items = pd.DataFrame(pair.levels(causal=True) for pair in pairs).fillna("")
        return items.sort_values(PAIR, ignore_index=True), {
            x for pair in pairs for x in pair.regions
        }

    return table


def one_map(noise, counts, spread, table, rng, shift=0):
    """The signs; each template's true effects, (sites, templates); and how many templates were seen."""
    template = np.arange(ITEMS) % (count := rng.choice(counts))
    truth = shift + spread * rng.normal(size=(len(noise), count))
    effects = truth[:, template] + noise[:, rng.integers(noise.shape[1], size=ITEMS)]
    items, regions = table(template, rng)
    (scope,) = scopes(items, sorted(regions))
    judge = Judge(scope.clusters, 0.05 / len(noise), scope.levels)
    return np.array([judge.sign(y) for y in effects]), truth, items["template"].nunique()


def any_sign(signs, _truth):
    return signs.any()


def contradicted(signs, truth):
    return (signs[:, None] * truth < 0).any()


def missed(signs, _truth):
    return not signs.all()


CASES = {
    "2 to 9 templates, no effect in any": (any_sign, range(2, 10), 0, named),
    "2 to 9 templates drawn around 0: a sign that one contradicts": (
        contradicted,
        range(2, 10),
        1,
        named,
    ),
    "15 templates drawn around 0": (any_sign, [15], 1, named),
    "the same, with no template column": (any_sign, [15], 1, unnamed(TEMPLATES)),
    "the same, with templates that differ in a few words": (any_sign, [15], 1, unnamed(ALIKE)),
    "3 templates, each with an effect of 3 SDs: a site without a sign": (missed, [3], 0, named),
}

if __name__ == "__main__":
    noise, rows = real_noise(), []
    for number, (case, (is_wrong, *design)) in enumerate(CASES.items()):
        rng, shift = np.random.default_rng(number), 3 * (is_wrong is missed)
        maps = [one_map(noise, *design, rng, shift) for _ in range(MAPS)]
        found = {"templates_seen": np.median([seen for *_, seen in maps])}
        found["sites_with_a_sign"] = np.mean([signs != 0 for signs, *_ in maps])
        rows.append({"case": case} | rate([is_wrong(*x[:2]) for x in maps]) | found)
        print(rows[-1], flush=True)
    write_csv(REPORTS / "patch" / "false-signs.csv", pd.DataFrame(rows))
