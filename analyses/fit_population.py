"""A large run on bert-base-cased, and studies of the default size drawn from it.

Run as a script, it samples the population: the default design with many more items, and only the
rows that the fit reads. fit_calibration.py measures the fit's coverage on its studies.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from inputs import RUNS

import causalprobe as cp
from causalprobe.prompts.agreement import LEMMAS
from causalprobe.study import arms
from causalprobe.study.samples.source import item_means

FOLDER = RUNS / "population"
# For each dataset. The first half is sampled: 16 in each of 36 templates, or 24 in each of 24.
ITEMS = 1152
SEED = 1  # the default run's is 0
BATCH = 24


def _is_read(rows):
    name, is_first = rows["intervention"], rows["draw"] == 0
    return (
        np.isin(name, [arms.IDENTITY, arms.SWAP_SUBSPACE])
        | (name == arms.BASELINE) & rows["swapped"]
        | (name == arms.MATCH_SUBJECT) & (rows["control"] | is_first)  # its own draws are equal
    )


def sample():
    from causalprobe.prompts.agreement.candidates import candidate_stimuli
    from causalprobe.settings import DEFAULT_LAYER, DEFAULT_MODEL
    from causalprobe.study.sampling.plan import Plan, make_grid
    from causalprobe.study.sampling.sampler import Sampler
    from causalprobe.subspaces.probes.catalog import find_probes

    class Sparing(Sampler):
        def moved(self, items, clean):
            rows, vectors, columns = super().moved(items, clean)
            kept = _is_read(rows)
            rows = {name: x[kept] for name, x in rows.items()}
            return rows, vectors[:, kept], {name: x[:, kept] for name, x in columns.items()}

    design = cp.Design(items=ITEMS, seed=SEED, arms=arms.MATCH_SUBJECT).resolved()
    model = cp.load_model(DEFAULT_MODEL)
    probes = find_probes(model, {DEFAULT_LAYER: None}, None, ())[DEFAULT_LAYER]
    grid = replace(make_grid(design, ()), rivals=())
    plan = Plan(design, grid, candidate_stimuli(design), model, probes)
    calibration = plan.calibration
    sampler = Sparing(model, plan.job(calibration.weights, calibration.scales))
    FOLDER.mkdir(parents=True, exist_ok=True)
    for start in range(0, len(plan.items) // 2, BATCH):
        if not (path := FOLDER / f"{start:05}.parquet").exists():
            sampler(plan.items[start : start + BATCH]).to_pandas().to_parquet(path)


def population():
    rows = pd.concat(map(pd.read_parquet, sorted(FOLDER.glob("*.parquet"))), ignore_index=True)
    means = item_means(rows)
    # Of an unswapped move along `baseline` the fit reads only δ and N, which a swap leaves alone.
    unswapped = {arm._replace(swapped=False): row for arm, row in means.arms.items()}
    return replace(means, arms=unswapped | means.arms)


def _with_replacement(levels, rng):
    """How many copies of each level a study has."""
    return pd.Series(rng.multinomial(len(levels), [1 / len(levels)] * len(levels)), levels)


def study(whole, seed, items=60):
    """Templates and nouns are drawn with replacement, and each copy is a level of its own.

    As in a run, a construction takes its templates in turn, and its sentences come in both numbers.
    Each is one of the population's sentences in that template, whose nouns were drawn.
    """
    rng, table = np.random.default_rng(seed), whole.items.reset_index(drop=True)
    copies = {name: _with_replacement(table[name].unique(), rng) for name in LEMMAS}
    chances = {name: table[name].map(count).to_numpy() for name, count in copies.items()}
    construction = table["dataset"].str.rsplit("-", n=1).str[0]
    drawn, picks = {}, []
    for _, own in table.groupby(construction):
        pairs = own.reset_index().pivot_table(
            "index", ["template", "subject", "distractor"], "dataset"
        )
        pairs = pairs.dropna().astype(int)
        templates = tuple(pairs.index.unique("template"))
        if templates not in drawn:
            drawn[templates] = rng.choice(templates, len(templates))
        for copy in np.resize(rng.permutation(len(templates)), items):
            rows = pairs.loc[drawn[templates][copy]].to_numpy()
            chance = np.prod([x[rows[:, 0]] for x in chances.values()], axis=0) + 1e-9
            pair = rows[rng.choice(len(rows), p=chance / chance.sum())]
            labels = {name: rng.integers(max(x[pair[0]], 1)) for name, x in chances.items()}
            picks += [{"row": row, "template": copy} | labels for row in pair]
    picks = pd.DataFrame(picks).sort_values("row", ignore_index=True)
    rows = picks.pop("row").to_numpy()
    chosen = table.iloc[rows].reset_index(drop=True)
    chosen = chosen.assign(
        **{name: chosen[name] + " #" + picks[name].astype(str) for name in picks}
    )
    values = {name: x[:, rows] for name, x in whole.values.items()}
    return replace(whole, items=chosen, values=values, counts=whole.counts[:, rows])


if __name__ == "__main__":
    sample()
