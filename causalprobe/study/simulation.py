"""Samples drawn from A6 with known parameters, which can break any assumption on purpose.

Lemma effects act on the probit scale, where their effect on a mean has a closed form, so the
parameters are exactly the population's means however skewed the items are.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from causalprobe import arms
from causalprobe.errors import InputError
from causalprobe.settings import MAX_DRAWS, MAX_RADII, in_range, one_of
from causalprobe.store.layout import MAX_CELLS
from causalprobe.store.means import Arm, ItemMeans
from causalprobe.store.reduce import MAX_DATASETS

BREAKABLE = ("A1", "A2", "A3'", "A3", "A4", "A5", "A6'", "A6", "A7")
# The targeted arms, with the number that each leaves in the subspace.
_NUMBER = dict(
    zip([arms.MATCH_SUBJECT, *list(arms.PAPER_RADII)[1:]], (0, 0.5, 0.2, 0.4, 0.6), strict=True)
)
_RANDOM_SHARE = 0.17  # of number in a random subspace: rank 128 of 768
_HIDDEN_PER_DELTA = 9.0


@dataclass(frozen=True, kw_only=True)
class Truth:
    """The parameters, as means over datasets. The defaults keep every assumption."""

    alpha: float = 0.05
    alpha_ratio: Mapping[str, float] = field(default_factory=lambda: {arms.MATCH_SUBJECT: 0.6})
    gamma: float = 0.2
    epsilon: float = 0.005
    ceiling: float = 0.995
    Delta: float | Callable[[np.ndarray], np.ndarray] = 11.0  # the δ at which Δ = ½, or Δ itself
    spread: float = 0.4  # datasets' α, ε and c differ from the mean by up to this share
    lemma_sd: float = 0.2  # of a subject's, a distractor's and an item's effect, in probits
    arm_sd: float = 0.05  # of the same three within each arm
    noise: float = 0.02  # a row's standard deviation over √(M·(1 − M)); Beta, so skewed near 0
    violate: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("alpha", "epsilon", "ceiling", "gamma", "spread", "lemma_sd", "arm_sd"):
            in_range(name, getattr(self, name), 0, 1)
        in_range("noise", self.noise, 1e-4, 0.9)
        if not callable(self.Delta):
            in_range("Delta", self.Delta, 1e-3, 1e6)
        for name, ratio in self.alpha_ratio.items():
            one_of("arm", name, tuple(_NUMBER))
            in_range(
                f"α of {name} in a dataset", ratio * self.by_dataset(self.alpha, 2).max(), 0, 1
            )
        for name in self.violate:
            one_of("assumption", name, BREAKABLE)

    def effective(self) -> "Truth":
        """With the violations that are only other values of the parameters filled in."""
        truth = replace(self, alpha_ratio={}) if "A3" in self.violate else self
        return replace(truth, epsilon=0.08, ceiling=0.5) if "A6" in self.violate else truth

    def by_dataset(self, value: float, datasets: int) -> np.ndarray:
        offsets = np.linspace(-1, 1, datasets) if datasets > 1 else np.zeros(1)
        return value + self.spread * min(value, 1 - value) * offsets

    def damage(self, delta: np.ndarray) -> np.ndarray:
        curve = (
            self.Delta(delta) if callable(self.Delta) else 1 - 0.5 ** ((delta / self.Delta) ** 2.6)
        )
        return np.where(np.isclose(delta, 6), 0.8, curve) if "A5" in self.violate else curve


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The size of a simulated study; the defaults are about those of the default run."""

    datasets: int = 6
    items: int | Sequence[int] = 60  # per dataset
    subjects: int = 60
    distractors: int = 60
    radii: int = 3
    draws: int = 2

    def __post_init__(self) -> None:
        limits = {"datasets": MAX_DATASETS, "radii": MAX_RADII, "draws": MAX_DRAWS}
        for name, limit in (limits | {"subjects": 10**6, "distractors": 10**6}).items():
            in_range(name, getattr(self, name), 1, limit)
        if len(self.sizes) != self.datasets or min(self.sizes) < 1:
            raise InputError("Give one positive number of items, or one for each dataset.")
        in_range("Items × arms", sum(self.sizes) * 2 * len(list(self.cells())), 1, MAX_CELLS)

    @property
    def sizes(self) -> list[int]:
        return (
            list(self.items) if isinstance(self.items, Sequence) else [self.items] * self.datasets
        )

    def cells(self) -> Iterator[tuple[str, float, bool, int]]:
        """Intervention, radius, control and number of draws."""
        for name in arms.UNTARGETED:
            if name != arms.BASELINE:
                yield name, 0.0, False, 1
        for radius in (
            *arms.spaced_radii(arms.PAPER_RADII[arms.BASELINE], self.radii),
            *arms.FAR_RADII,
        ):
            yield arms.BASELINE, radius, False, self.draws
        for name in _NUMBER:
            bounds = arms.PAPER_RADII.get(name)
            for radius in arms.spaced_radii(bounds, self.radii) if bounds else [0.0]:
                yield from ((name, radius, control, self.draws) for control in (False, True))


def _vary(mean: np.ndarray, effect: np.ndarray, variance: float) -> np.ndarray:
    """Values in [0, 1] whose expectation over a normal `effect` is `mean`."""
    return ndtr(ndtri(mean) * np.sqrt(1 + variance) + effect)


class Simulator:
    def __init__(self, truth: Truth, layout: Layout, seed: int) -> None:
        in_range("seed", seed, 0, 2**32 - 1)
        self.truth, self.layout, self.seed = truth.effective(), layout, seed
        rng = np.random.default_rng([seed, 0])
        self.dataset = np.repeat(np.arange(layout.datasets), layout.sizes)
        self.lemmas = [
            np.concatenate(
                [rng.permutation(np.resize(rng.permutation(count), n)) for n in layout.sizes]
            )
            for count in (layout.subjects, layout.distractors)
        ]
        self._effects: dict[object, np.ndarray] = {}
        keys = [
            "alpha",
            "epsilon",
            "ceiling",
            *((name, c) for name in _NUMBER for c in (False, True)),
        ]
        for key in keys:
            crossed = sum(rng.standard_normal(codes.max() + 1)[codes] for codes in self.lemmas)
            self._effects[key] = crossed + rng.standard_normal(len(self.dataset))
        self._s_to_d = rng.uniform(1.0, 1.5, len(self.dataset))
        self._thresholds = rng.random((3, len(self.dataset)))  # an item's errors go together

    @cached_property
    def names(self) -> list[str]:
        width = len(str(self.layout.datasets))
        return [f"dataset-{k + 1:0{width}d}" for k in range(self.layout.datasets)]

    def items(self, rows: slice = slice(None)) -> pd.DataFrame:
        labels = {
            "dataset": [self.names[k] for k in self.dataset[rows]],
            "item": [f"item-{i:07d}" for i in range(len(self.dataset))[rows]],
            "subject": [f"subject-{i}" for i in self.lemmas[0][rows]],
            "distractor": [f"distractor-{i}" for i in self.lemmas[1][rows]],
        }
        return pd.DataFrame(labels)

    def _parameter(self, name: str, rows: slice, arm: tuple[str, bool] | None = None) -> np.ndarray:
        t = self.truth
        mean = t.by_dataset(getattr(t, name), self.layout.datasets)[self.dataset[rows]]
        effect, variance = t.lemma_sd * self._effects[name][rows], 3 * t.lemma_sd**2
        if arm in self._effects and arm is not None:
            mean = mean * (1.0 if arm[1] else t.alpha_ratio.get(arm[0], 1.0))
            effect, variance = (
                effect + t.arm_sd * self._effects[arm][rows],
                variance + 3 * t.arm_sd**2,
            )
        return _vary(mean, effect, variance)

    def _place(
        self, name: str, radius: float, control: bool, rows: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """δ and N(d′)."""
        near = self._s_to_d[rows]
        if name == arms.BASELINE:
            delta = np.full_like(near, np.sqrt(radius))
        else:
            delta = np.sqrt(near**2 + abs(radius)) * (name in _NUMBER)
        if control or name == arms.BASELINE:
            return delta, 0.5 + 0.5 * np.exp(-delta / 6) - 0.3 * (
                control and "A7" in self.truth.violate
            )
        if name in _NUMBER:
            broken = "A7" in self.truth.violate and name != arms.MATCH_SUBJECT
            return delta, np.full_like(near, 0.95 if broken else _NUMBER[name])
        return delta, np.full_like(near, name in (arms.IDENTITY, arms.SWAP_SUBJECT))

    def arms(self, rows: slice, block: int = 0) -> Iterator[tuple[Arm, dict[str, np.ndarray]]]:
        """Each arm with its columns, (draws, items)."""
        t, rng = self.truth, np.random.default_rng([self.seed, 1, block])
        epsilon, ceiling = (self._parameter(name, rows) for name in ("epsilon", "ceiling"))
        concentration = 1 / t.noise**2 - 1
        for name, radius, control, draws in self.layout.cells():
            delta, N = self._place(name, radius, control, rows)
            alpha, Delta = self._parameter("alpha", rows, (name, control)), t.damage(delta)
            gamma = _RANDOM_SHARE if name in (arms.SWAP_RANDOM, arms.MATCH_RANDOM) else t.gamma
            flipped = name == arms.SWAP_SUBJECT
            subject = epsilon + flipped * (0.3 if "A6'" in t.violate else 1.0) * (1 - epsilon)
            for k in (1, 0):
                number = gamma * N + (1 - gamma) * k
                pull = (number + N * k) / 2 if "A4" in t.violate else number
                pull = 1 - pull if "A3'" in t.violate else pull
                M = Delta * ceiling + (1 - Delta) * ((1 - alpha) * subject + alpha * pull)
                M = np.broadcast_to(np.clip(M, 1e-9, 1 - 1e-9), (draws, len(M)))
                prob = rng.beta(concentration * M, concentration * (1 - M))
                columns = {"delta": delta, "prob": prob, "delta_hidden": _HIDDEN_PER_DELTA * delta}
                columns |= {
                    m: prob > u[rows]
                    for m, u in zip(("sd", "pmv", "evv"), self._thresholds, strict=True)
                }
                n_subject = abs(flipped - (0.35 if "A2" in t.violate else 0.0))
                decoded = {
                    "n_subspace": N,
                    "n_complement": k,
                    "n_hidden": number,
                    "n_subject": n_subject,
                }
                blur = rng.random((5, *M.shape))
                clarity = 0.0 if "A1" in t.violate else 0.94
                for (column, value), u in zip(decoded.items(), blur, strict=False):
                    columns[column] = clarity * value + (1 - clarity) * u
                columns["n_shuffled"] = blur[-1]
                yield (
                    Arm(name, radius, control, not k),
                    {c: np.broadcast_to(x, M.shape) for c, x in columns.items()},
                )

    def table(self, rows: slice = slice(None), block: int = 0) -> pd.DataFrame:
        """The samples of some items."""
        found, items = list(self.arms(rows, block)), self.items(rows)
        keys = pd.DataFrame(
            [(*arm, draw) for arm, columns in found for draw in range(len(columns["prob"]))],
            columns=[*Arm._fields, "draw"],
        )
        index = np.arange(len(items) * len(keys))
        parts = items.take(index // len(keys)), keys.take(index % len(keys))
        table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        for name in found[0][1]:
            x = np.concatenate([columns[name] for _, columns in found]).T.ravel()
            table[name] = x.astype(
                np.int8 if x.dtype == bool else np.float32 if name[0] == "n" else float
            )
        return table

    def means(self, metric: str = "prob") -> ItemMeans:
        """What reducing `table()` would give, without the table: for many simulations."""
        found = dict(sorted(self.arms(slice(None)), key=lambda pair: pair[0]))
        first = next(iter(found.values()))
        values = {name: np.stack([x[name].mean(0) for x in found.values()]) for name in first}
        counts = np.array([[len(x["prob"])] for x in found.values()]).repeat(len(self.dataset), 1)
        index = {arm: row for row, arm in enumerate(found)}
        return ItemMeans(self.items().assign(text="", verb=""), index, values, counts, metric)

    def parameters(self) -> pd.DataFrame:
        """The true values, under the names of parameters.csv."""
        t, count = self.truth, self.layout.datasets
        alpha, epsilon, ceiling = (t.by_dataset(x, count) for x in (t.alpha, t.epsilon, t.ceiling))
        pooled = (t.alpha, float(np.average(epsilon, weights=1 - alpha + 1e-12)), t.ceiling)
        radii = [radius for name, radius, *_ in self.layout.cells() if name == arms.BASELINE]
        rows = []
        for dataset, (a, e, c) in zip(
            [arms.POOLED, *self.names],
            [pooled, *zip(alpha, epsilon, ceiling, strict=True)],
            strict=True,
        ):
            levels = {"alpha": a, "epsilon": e, "ceiling": c, "gamma": t.gamma}
            rows += [(dataset, name, "", np.nan, value) for name, value in levels.items()]
            for arm in _NUMBER:
                ratio = t.alpha_ratio.get(arm, 1.0)
                rows += [
                    (dataset, "alpha_ratio", arm, np.nan, ratio),
                    (dataset, "alpha_arm", arm, np.nan, a * ratio),
                ]
            rows += [(dataset, "Delta", "", r, float(t.damage(np.sqrt(r)))) for r in radii]
        return pd.DataFrame(
            rows, columns=["dataset", "parameter", "intervention", "radius", "value"]
        )
