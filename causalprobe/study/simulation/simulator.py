"""Samples drawn from A6 with known parameters, which can break any assumption on purpose.

    linear:    M = Δ·c + (1 − Δ)·[(1 − α_a)·ε + α_a·(γ·N + (1 − γ)·k)]
    logistic:  logit M = Δ·logit c + (1 − Δ)·logit ε + α_a·(γ·N + (1 − γ)·k)

Each random effect acts on a scale where its effect on a mean has a closed form, so the parameters
are exactly the population's means, on the link's scale, however skewed the items are.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri

from causalprobe.prompts.agreement import BINARY
from causalprobe.settings import POOLED, in_range
from causalprobe.study import arms
from causalprobe.study.samples.means import Arm, ItemMeans
from causalprobe.study.samples.reduce import log_odds
from causalprobe.study.samples.schema import TYPES
from causalprobe.study.simulation.scenario import NUMBER, Layout, Truth

_TEMPLATES = 60
_PROBES = 5  # a stored simulation that names no number was drawn with this one
_RANDOM_SHARE = 0.17  # of number in a random subspace: rank 128 of 768
_HIDDEN_PER_DELTA = 9.0
_LOGITS_PER_PROBIT = 1.7
_LEVELS = ("alpha", "epsilon", "ceiling")
_ODD_ARM = "verb-spherical"  # the one that has an effect of its own when A6′ is broken


@dataclass(frozen=True)
class Effect:
    """A normal effect on each item, in probits."""

    values: np.ndarray
    variance: float

    def __add__(self, other: "Effect") -> "Effect":
        return Effect(self.values + other.values, self.variance + other.variance)

    def on_share(self, mean: np.ndarray | float) -> np.ndarray:
        """Values in [0, 1] whose expectation is `mean`."""
        return ndtr(ndtri(mean) * np.sqrt(1 + self.variance) + self.values)

    def on_size(self, mean: np.ndarray) -> np.ndarray:
        """Positive values whose expectation is `mean`."""
        return mean * np.exp(self.values - self.variance / 2)

    def on_log_odds(self, share: np.ndarray) -> np.ndarray:
        return logit(share) + _LOGITS_PER_PROBIT * self.values


def in_turns(count: int, sizes: list[int], rng: np.random.Generator) -> np.ndarray:
    """Each item's level of a factor whose levels are used evenly in each dataset."""
    return np.concatenate([rng.permutation(np.resize(rng.permutation(count), n)) for n in sizes])


class Simulator:
    def __init__(self, truth: Truth, layout: Layout, seed: int) -> None:
        in_range("seed", seed, 0, 2**32 - 1)
        self.truth, self.layout, self.seed = truth.effective(), layout, seed
        width = len(str(layout.datasets))
        self.names = [f"dataset-{k + 1:0{width}d}" for k in range(layout.datasets)]
        self.dataset = np.repeat(np.arange(layout.datasets), layout.sizes)
        rng, count = np.random.default_rng([seed, 0]), len(self.dataset)
        self.factors = {
            "subject": in_turns(layout.subjects, layout.sizes, rng),
            "distractor": in_turns(layout.distractors, layout.sizes, rng),
        }
        effects: dict[Any, Effect] = {"gamma": Effect(np.zeros(count), 0)}
        for key in (*_LEVELS, *product(NUMBER, (False, True))):
            crossed = sum(rng.standard_normal(x.max() + 1)[x] for x in self.factors.values())
            sd = truth.lemma_sd if key in _LEVELS else truth.arm_sd
            effects[key] = Effect(sd * (crossed + rng.standard_normal(count)), 3 * sd**2)
        self._s_to_d = rng.uniform(1.0, 1.5, count)
        self._thresholds = rng.random((3, count))  # an item's errors go together
        targeted = [(name, False) for name in NUMBER]
        for factor, levels, usual, sd, affected in (
            ("template", layout.templates, _TEMPLATES, truth.template_sd, [*_LEVELS, *targeted]),
            ("probe", layout.probes, _PROBES, truth.probe_sd, ["gamma", *targeted]),
        ):
            if levels or sd:
                self.factors[factor] = codes = in_turns(levels or usual, layout.sizes, rng)
                for key in affected:
                    effects[key] += Effect(rng.normal(0, sd, codes.max() + 1)[codes], sd**2)
        self._of_items = dict(self._item_parameters(effects))

    def _item_parameters(self, effects: Mapping[Any, Effect]) -> Iterator[tuple[Any, np.ndarray]]:
        """Each item's ε and c on the link's scale, its γ, its α, and its α by arm and control."""
        t, count = self.truth, self.layout.datasets
        on_link = Effect.on_log_odds if t.logistic else Effect.on_share
        for name in ("epsilon", "ceiling"):
            yield name, on_link(effects[name], t.by_dataset(getattr(t, name), count)[self.dataset])
        gamma = effects["gamma"]
        yield "gamma", gamma.on_share(t.gamma) if gamma.variance else gamma.values + t.gamma
        on_alpha, alphas = Effect.on_size if t.logistic else Effect.on_share, t.alphas(count)
        yield "alpha", on_alpha(effects["alpha"], alphas[self.dataset])
        for name, control in product(NUMBER, (False, True)):
            mean = alphas if control else alphas * t.ratios(name, count)
            effect = effects["alpha"] + effects[name, control]
            yield (name, control), on_alpha(effect, mean[self.dataset])

    def items(self, rows: slice = slice(None)) -> pd.DataFrame:
        labels = {
            "dataset": [self.names[k] for k in self.dataset[rows]],
            "item": [f"item-{i:07d}" for i in range(len(self.dataset))[rows]],
        }
        levels = {name: [f"{name}-{i}" for i in x[rows]] for name, x in self.factors.items()}
        return pd.DataFrame(labels | levels)

    def _place(
        self, name: str, radius: float, control: bool, rows: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """δ and N(d′)."""
        near, breaks_a7 = self._s_to_d[rows], "A7" in self.truth.violate
        if name == arms.BASELINE:
            delta = np.full_like(near, np.sqrt(radius))
        else:
            delta = np.sqrt(near**2 + abs(radius)) * (name in NUMBER)
        if control or name == arms.BASELINE:
            return delta, 0.5 + 0.5 * np.exp(-delta / 6) - (0.3 if control and breaks_a7 else 0)
        if name in NUMBER:
            broken = breaks_a7 and name != arms.MATCH_SUBJECT
            return delta, np.full_like(near, 0.95 if broken else NUMBER[name])
        return delta, np.full_like(near, name in (arms.IDENTITY, arms.SWAP_SUBJECT))

    def _pull(self, arm: Arm, number: np.ndarray, N: np.ndarray) -> np.ndarray:
        """What α multiplies: the vector's number, unless an assumption is broken."""
        broken, targeted = self.truth.violate, arm.intervention in NUMBER and not arm.control
        pull = (number + (0 if arm.swapped else N)) / 2 if "A4" in broken else number
        if "A3'" in broken or ("A3" in broken and targeted):
            pull = 1 - pull
        return pull + 1 if "A6'" in broken and targeted and arm.intervention == _ODD_ARM else pull

    def _errors(
        self, name: str, control: bool, delta: np.ndarray, rows: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """The error with no pull, on the link's scale, and what a pull of 1 adds."""
        t, own = self.truth, self._of_items
        alpha = own[(name, control) if name in NUMBER else "alpha"][rows]
        subject, ceiling = own["epsilon"][rows], own["ceiling"][rows]
        if name == arms.SWAP_SUBJECT:
            subject = subject + t.subject_weight * (-2 * subject if t.logistic else 1 - subject)
        Delta = t.damage(delta)
        if t.logistic:
            return Delta * ceiling + (1 - Delta) * subject, alpha
        return Delta * ceiling + (1 - Delta) * (1 - alpha) * subject, (1 - Delta) * alpha

    def _observed(self, error: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        noise, error = self.truth.noise, np.broadcast_to(error, (draws, len(error)))
        if self.truth.logistic:
            return expit(rng.normal(error, 2 * noise))  # as the Beta's spread is at M = ½
        M, concentration = np.clip(error, 1e-9, 1 - 1e-9), 1 / noise**2 - 1
        return rng.beta(concentration * M, concentration * (1 - M))

    def _decoded(
        self, arm: Arm, number: np.ndarray, N: np.ndarray, blur: np.ndarray
    ) -> dict[str, np.ndarray]:
        broken, flipped = self.truth.violate, arm.intervention == arms.SWAP_SUBJECT
        true: dict[str, Any] = {
            "n_subspace": N,
            "n_complement": not arm.swapped,
            "n_hidden": number,
            "n_subject": abs(flipped - (0.35 if "A2" in broken else 0.0)),
        }
        clarity = 0.0 if "A1" in broken else 0.94
        blurred = zip(true.items(), blur, strict=False)
        decoded = {column: clarity * x + (1 - clarity) * u for (column, x), u in blurred}
        return decoded | {"n_shuffled": blur[-1]}

    def arms(self, rows: slice, block: int = 0) -> Iterator[tuple[Arm, dict[str, np.ndarray]]]:
        """Each arm with its columns, (draws, items)."""
        rng = np.random.default_rng([self.seed, 1, block])
        for name, radius, control, draws in self.layout.cells():
            delta, N = self._place(name, radius, control, rows)
            base, slope = self._errors(name, control, delta, rows)
            is_random = name in (arms.SWAP_RANDOM, arms.MATCH_RANDOM)
            gamma = _RANDOM_SHARE if is_random else self._of_items["gamma"][rows]
            for k in (1, 0):
                arm, number = Arm(name, radius, control, not k), gamma * N + (1 - gamma) * k
                prob = self._observed(base + slope * self._pull(arm, number, N), draws, rng)
                columns = {"delta": delta, "prob": prob, "delta_hidden": _HIDDEN_PER_DELTA * delta}
                columns |= dict(zip(BINARY, prob > self._thresholds[:, None, rows], strict=True))
                columns |= self._decoded(arm, number, N, rng.random((5, *prob.shape)))
                yield arm, {c: np.broadcast_to(x, prob.shape) for c, x in columns.items()}

    def table(self, rows: slice = slice(None), block: int = 0) -> pd.DataFrame:
        """The samples of some items."""
        drawn, items = list(self.arms(rows, block)), self.items(rows)
        keys = pd.DataFrame(
            [(*arm, draw) for arm, columns in drawn for draw in range(len(columns["prob"]))],
            columns=[*Arm._fields, "draw"],
        )
        table = items.merge(keys, how="cross")
        for name in drawn[0][1]:
            x = np.concatenate([columns[name] for _, columns in drawn]).T.ravel()
            table[name] = x.astype(TYPES[name])
        return table

    def means(self, metric: str = "prob") -> ItemMeans:
        """What reducing `table()` would give, without the table: for many simulations."""
        drawn = dict(sorted(self.arms(slice(None)), key=lambda pair: pair[0]))
        if metric not in BINARY:
            drawn = {arm: x | {"logit": log_odds(x["prob"])} for arm, x in drawn.items()}
        first = next(iter(drawn.values()))
        values = {name: np.stack([x[name].mean(0) for x in drawn.values()]) for name in first}
        counts = np.array([[len(x["prob"])] for x in drawn.values()]).repeat(len(self.dataset), 1)
        index = {arm: row for row, arm in enumerate(drawn)}
        items = self.items().assign(text="", verb="")
        return ItemMeans(items, index, values, counts, metric, factors=tuple(self.factors))

    def parameters(self) -> pd.DataFrame:
        """The true values, under the names of parameters.csv."""
        t, count = self.truth, self.layout.datasets
        alpha = t.alphas(count)
        epsilon, ceiling = (t.by_dataset(x, count) for x in (t.epsilon, t.ceiling))
        if t.logistic:
            pooled = [expit(logit(x).mean()) for x in (epsilon, ceiling)]
        else:
            pooled = [np.average(epsilon, weights=1 - alpha + 1e-12), t.ceiling]
        levels = {
            "alpha": [t.alpha, *alpha],
            "epsilon": [pooled[0], *epsilon],
            "ceiling": [pooled[1], *ceiling],
            "gamma": [t.gamma] * (1 + count),
        }
        ratios = {arm: [t.alpha_ratio.get(arm, 1.0), *t.ratios(arm, count)] for arm in NUMBER}
        radii = [radius for name, radius, *_ in self.layout.cells() if name == arms.BASELINE]
        rows = []
        for k, dataset in enumerate([POOLED, *self.names]):
            rows += [(dataset, name, "", np.nan, x[k]) for name, x in levels.items()]
            for arm, ratio in ratios.items():
                rows += [
                    (dataset, "alpha_ratio", arm, np.nan, ratio[k]),
                    (dataset, "alpha_arm", arm, np.nan, levels["alpha"][k] * ratio[k]),
                ]
            rows += [(dataset, "Delta", "", r, float(t.damage(np.sqrt(r)))) for r in radii]
        return pd.DataFrame(
            rows, columns=["dataset", "parameter", "intervention", "radius", "value"]
        )
