"""What the fit is given: each contrast's items, reduced to what their likelihood needs.

The sampler's cost therefore grows with neither the items nor the levels.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalprobe.inference.reasons import Reason, is_cause
from causalprobe.settings import POOLED
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.bayes import damage, measures, strata
from causalprobe.study.analysis.bayes.equation import (
    Interpolation,
    ParameterAxis,
    Variant,
    choose_knots,
)
from causalprobe.study.analysis.bayes.measures import Key
from causalprobe.study.analysis.evidence import Evidence, by_dataset, headline, where_known
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.arms import BASELINE
from causalprobe.study.wording.fit import Fitted

BORROWED_ITEMS = 4  # each dataset's spread is estimated as if it had these of the average one's


@dataclass(frozen=True)
class Contrast:
    """A6 predicts y = x·(a parameter) in each dataset; x is 1 unless the parameter is a ratio."""

    y: np.ndarray  # (datasets,)
    x: np.ndarray
    scale: np.ndarray  # of the items about their dataset's mean
    items: np.ndarray
    residuals: np.ndarray  # (items,), in units of `scale`; NaN where an item lacks the contrast
    problem: Reason | None = None

    @classmethod
    def absent(cls, dataset: np.ndarray, problem: Reason) -> "Contrast":
        zeros = np.zeros(dataset.max() + 1)
        return cls(zeros, zeros + 1, zeros + 1, zeros, np.full(len(dataset), np.nan), problem)

    @property
    def used(self) -> np.ndarray:
        return self.items > 0

    @property
    def values(self) -> np.ndarray:
        """Each dataset's plain estimate."""
        return self.y / np.where(self.used & (self.x != 0), self.x, np.nan)

    @property
    def errors(self) -> np.ndarray:
        """Their standard errors, were the items independent."""
        size = np.abs(self.x) * np.sqrt(self.items)
        return self.scale / np.where(size > 0, size, np.nan)

    @property
    def weights(self) -> np.ndarray:
        """Each dataset's weight in the pooled parameter: a ratio pools by its denominator."""
        w = np.maximum(self.x, 0) * self.used
        return w / w.sum() if w.sum() > 0 else np.full(len(w), 1 / len(w))


def dataset_means(y: np.ndarray, dataset: np.ndarray) -> np.ndarray:
    """NaN for a dataset that has no value."""
    known = np.isfinite(y)
    counts = np.bincount(dataset, known)
    return np.bincount(dataset, np.where(known, y, 0)) / np.where(counts > 0, counts, np.nan)


def _summarise(e: Evidence, y: np.ndarray, x: np.ndarray | None) -> Contrast:
    dataset, error = e.clusters.strata, y
    if x is not None:
        # The residual from the plain ratio has the noise that the ratio has, and not x's as well.
        ratio = e.ratio(y, x)
        value = np.clip(np.nan_to_num(ratio.value), -1, 1) if ratio.problem else ratio.value
        error = y - value * x
    if problem := e.mean(error).problem:
        raise Missing(problem)
    items = np.bincount(dataset, np.isfinite(error))
    residuals = error - dataset_means(error, dataset)[dataset]
    squares, df = np.bincount(dataset, np.nan_to_num(residuals) ** 2), np.maximum(items - 1, 0)
    scale = np.sqrt((squares + BORROWED_ITEMS * squares.sum() / df.sum()) / (df + BORROWED_ITEMS))
    mean_y, mean_x = (
        dataset_means(where_known(z, error), dataset)
        for z in (y, np.ones(len(y)) if x is None else x)
    )
    return Contrast(
        np.nan_to_num(mean_y),
        np.nan_to_num(mean_x, nan=1.0),
        scale,
        items,
        residuals / scale[dataset],
    )


def _whitening(residuals: np.ndarray) -> np.ndarray:
    """The matrix that leaves of each row, (rows, items), what the rows before it do not predict."""
    rows, items = residuals.shape
    covariance = (residuals @ residuals.T + rows / 4 * np.eye(rows)) / (items + rows / 4)
    return np.linalg.inv(np.linalg.cholesky(covariance))


@dataclass(frozen=True)
class Observations:
    variant: Variant
    swaps: bool  # without them, the contrasts are the arms' differences from `identity`
    datasets: list[str]
    arms: list[str]
    deltas: dict[float, float]  # baseline radius -> δ
    dataset: np.ndarray  # each item's
    components: list[strata.Component]
    contrasts: dict[Key, Contrast]
    design: dict[str, np.ndarray]  # what A6 needs to know of each contrast

    @property
    def knots(self) -> list[float]:
        return choose_knots(list(self.deltas.values()))

    @property
    def rows(self) -> ParameterAxis:
        return ParameterAxis(len(self.arms), len(self.knots))

    @property
    def along_baseline(self) -> dict[Key, Contrast]:
        return {key: own for key, own in self.contrasts.items() if key.parameter == "Delta"}

    @cached_property
    def _plain_damage(self) -> tuple[np.ndarray, np.ndarray]:
        """Each dataset's plain Δ and its standard error, (datasets, radii)."""
        plain, errors = np.zeros((2, len(self.datasets), len(self.deltas)))
        for at, contrast in enumerate(self.along_baseline.values()):
            fixed = is_cause(contrast.problem, Fitted.FIXED)
            plain[:, at], errors[:, at] = (1, 0) if fixed else (contrast.values, contrast.errors)
        return plain, errors

    @cached_property
    def not_monotone(self) -> list[str]:
        """The datasets, or `all`, whose error falls as the moves grow."""
        if not self.deltas:
            return []
        plain, errors = self._plain_damage
        w = self.damage_weights
        pooled = w @ np.nan_to_num(plain), np.sqrt(w**2 @ np.nan_to_num(errors) ** 2)
        curves = zip(
            [POOLED, *self.datasets], [pooled, *zip(plain, errors, strict=True)], strict=True
        )
        return [name for name, curve in curves if damage.falls(*curve)]

    @property
    def damage_weights(self) -> np.ndarray:
        """The same at every radius, so that the pooled curve rises as the datasets' do."""
        measured = [own.weights for own in self.along_baseline.values() if not own.problem]
        return np.mean(measured or [np.full(len(self.datasets), 1 / len(self.datasets))], axis=0)

    @cached_property
    def overshoot(self) -> np.ndarray:
        """The part of Δ that no rising curve can follow where the error falls, (radii, datasets).

        It is kept from the model, where it would bend the other datasets' curves, and added back to
        the pooled one.
        """
        overshoot = np.zeros((len(self.deltas), len(self.datasets)))
        for k, (name, plain) in enumerate(zip(self.datasets, self._plain_damage[0], strict=True)):
            if self.swaps and name in self.not_monotone:
                overshoot[:, k] = np.nan_to_num(plain - damage.nearest_rising(plain))
        return overshoot

    def _mixing(self, residuals: np.ndarray) -> np.ndarray:
        """An item's radii go together, so each enters less what its nearer ones predict."""
        related = np.flatnonzero(
            [
                not contrast.problem and (key.parameter == "Delta" or not self.swaps)
                for key, contrast in self.contrasts.items()
            ]
        )
        mixing = np.eye(len(residuals))
        mixing[np.ix_(related, related)] = _whitening(np.nan_to_num(residuals[related]))
        return mixing

    @cached_property
    def statistics(self) -> dict[str, np.ndarray]:
        """The model's data, each with a row for each contrast."""
        rising = {
            key: replace(own, y=own.y - own.x * extra)
            for (key, own), extra in zip(self.along_baseline.items(), self.overshoot, strict=True)
        }
        every = list((self.contrasts | rising).values())
        residuals = np.array([contrast.residuals for contrast in every])
        J, K, F = len(every), len(self.datasets), len(self.components)
        used = np.array([contrast.used for contrast in every], float)
        scale = np.array([contrast.scale for contrast in every])
        mixing = self._mixing(residuals)
        # The deviates of each contrast: the pooled mean, each dataset's departure and each stratum.
        pooled, departures, within = 0, slice(1, 1 + K), slice(1 + K, None)
        df, loads = np.zeros((J, 1 + K + F)), np.ones((J, 1 + K + F, F))
        squares = np.zeros((J, F))
        mixed, alike = mixing @ np.nan_to_num(residuals), defaultdict(list)
        for j in np.flatnonzero([not contrast.problem for contrast in every]):
            alike[np.isfinite(residuals[j]).tobytes()].append(j)
        for pattern, rows in alike.items():
            known, having = np.frombuffer(pattern, bool), every[rows[0]].used
            design = self.dataset[known], [part.codes[known] for part in self.components[:-1]]
            anova = strata.strata(mixed[rows][:, known].T, *design)
            df[rows, within], loads[rows, within] = anova.df, anova.loads
            squares[rows] = anova.squares.T
            covariances = strata.covariances_of_means(*design)
            df[rows, pooled], df[rows, departures] = 1, having * (1 - 1 / having.sum())
            for j in rows:
                w = scale[j, having] / scale[j, having].sum()
                loads[j, pooled] = w @ covariances @ w
                loads[j, departures][having] = strata.unshared(covariances)
        return {
            "y": np.array([contrast.y for contrast in every]),
            "x": np.array([contrast.x for contrast in every]),
            "share": np.array([contrast.weights for contrast in every]),
            "multiplicative": np.array(
                [[self._is_multiplicative(key)] for key in self.contrasts], float
            ),
            "used": used,
            "scale": scale,
            "mixing": mixing,
            "squares": squares,
            "df": df,
            "loads": loads,
        }

    def _is_multiplicative(self, key: Key) -> bool:
        """Whether datasets' values move in proportion when their centre does, and not in step."""
        small_share = key.parameter == "epsilon" and not self.variant.logistic
        return self.swaps and (key.parameter in ("alpha", "Delta") or small_share)


def _is_fixed(key: Key, variant: Variant, radii: list[float]) -> bool:
    if variant.relaxed:
        return key.parameter == "Delta" and key.radius == radii[-1]
    return key.parameter in ("epsilon", "ceiling")


def _measured(e: Evidence, key: Key, variant: Variant, radii: list[float]) -> Contrast:
    try:
        if not measures.has_swaps(e):
            return _summarise(e, measures.arm_contrast(e, key), None)
        if _is_fixed(key, variant, radii):
            raise Missing(Reason(Fitted.FIXED))
        return _summarise(e, *measures.contrast(e, key, variant, radii))
    except Missing as missing:
        return Contrast.absent(e.clusters.strata, missing.reason)


def _arm_keys(e: Evidence, radii: list[float]) -> list[Key]:
    """Under the paper's own A6, M(identity) is α."""
    return [
        Key("alpha"),
        *(Key("Delta", BASELINE, radius) for radius in radii),
        *(Key("alpha_arm", arm, radius) for arm in e.targeted for radius in e.radii(arm)),
    ]


def _arm_design(e: Evidence, keys: list[Key]) -> tuple[list[float], dict[str, np.ndarray]]:
    """Each arm's δ; and its N in each dataset, and which targeted arm it is."""
    dataset = e.clusters.strata
    deltas, number = np.zeros(len(keys)), np.ones((len(keys), dataset.max() + 1))
    for row, (_, arm, radius) in enumerate(keys):
        if radius is not None:
            try:
                deltas[row] = e.average(e.values(e.means.delta, arm, [radius]))
                number[row] = dataset_means(contrasts.number(e, arm, [radius])[0], dataset)
            except Missing:
                continue  # its contrast is absent too
    which = [[key.intervention == arm for arm in e.targeted] for key in keys]
    design = {"number": np.nan_to_num(number, nan=1.0), "which": np.array(which, float)}
    return list(np.nan_to_num(deltas)), design


def observe(evidence: dict[str, Evidence], variant: Variant) -> Observations:
    """`evidence` is on the variant's scale."""
    e = headline(evidence)
    deltas, swaps = measures.baseline_radii(e), measures.has_swaps(e)
    radii = list(deltas)
    keys = list(measures.keys(e, radii)) if swaps else _arm_keys(e, radii)
    read_at, design = (list(deltas.values()), {}) if swaps else _arm_design(e, keys)
    factors = {name: e.clusters.factors[name] for name in e.clusters.crossing.factors}
    return Observations(
        variant,
        swaps,
        [scope.dataset for scope in by_dataset(evidence)],
        e.targeted,
        deltas,
        e.clusters.strata,
        strata.components(e.clusters.strata, factors),
        {key: _measured(e, key, variant, radii) for key in keys},
        design | Interpolation.at(read_at, choose_knots(list(deltas.values())))._asdict(),
    )
