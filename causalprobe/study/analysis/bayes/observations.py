"""What the fit is given: each contrast's items, reduced to what their likelihood needs.

The sampler's cost therefore grows with neither the items nor the levels.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import stats

from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis.bayes import measures, strata
from causalprobe.study.analysis.bayes.equation import CURVE, SLIGHT_DAMAGE, VARIANTS, link_of
from causalprobe.study.analysis.bayes.measures import Key
from causalprobe.study.analysis.evidence import Evidence, by_dataset, headline, where_known
from causalprobe.study.analysis.verdicts import Missing

BORROWED_ITEMS = 4  # each dataset's spread is estimated as if it had these of the average one's


def dataset_means(y: np.ndarray, dataset: np.ndarray) -> np.ndarray:
    """NaN for a dataset that has no value."""
    known = np.isfinite(y)
    counts = np.bincount(dataset, known)
    return np.bincount(dataset, np.where(known, y, 0)) / np.where(counts > 0, counts, np.nan)


@dataclass(frozen=True)
class Contrast:
    """A6 predicts y = x·(a parameter) in each dataset; x is 1 unless the parameter is a ratio."""

    y: np.ndarray  # (datasets,)
    x: np.ndarray
    items: np.ndarray
    scale: np.ndarray  # the standard deviation of a dataset's items
    skew: float  # of every dataset's items together: one's own is too noisy
    doubt: np.ndarray  # see `_doubt`
    residuals: np.ndarray  # (items,), in units of `scale`; NaN where an item lacks the contrast

    @property
    def used(self) -> np.ndarray:
        return self.items > 0

    @property
    def weights(self) -> np.ndarray:
        """Each dataset's weight in the pooled parameter: a ratio pools by its denominator."""
        w = np.maximum(self.x, 0) * self.used
        return w / w.sum() if w.sum() > 0 else self.used / self.used.sum()


def _errors(e: Evidence, key: Key, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A ratio's residuals, which have the noise that the ratio has, and not x's as well."""
    ratio, dataset = e.ratio(y, x), e.clusters.strata
    value = np.clip(np.nan_to_num(ratio.value), -1, 1) if ratio.problem else ratio.value
    if key.parameter == CURVE:  # it differs much between datasets, and its x is seldom near 0
        top, bottom = (dataset_means(where_known(z, y + x), dataset) for z in (y, x))
        value = np.where(bottom > 0.01, top / np.maximum(bottom, 0.01), value)[dataset]
    return y - value * x


def _doubt(residuals: np.ndarray, df: np.ndarray, quietness: np.ndarray) -> np.ndarray:
    """Factors on the variance of the pooled mean and then of each dataset's, for an unknown spread.

    Heavy tails leave a spread as uncertain as fewer normal items would, so a mean gets Student's
    interval for that many. And a quiet dataset may only have missed its rare items: its variance,
    `quietness` times below the average, is drawn up toward that.
    """
    kurtosis = stats.kurtosis(residuals, fisher=False, nan_policy="omit")
    df = np.append(df.sum(), df) * 2 / max(kurtosis - 1, 2) + BORROWED_ITEMS
    student = (stats.t.ppf(0.975, df) / stats.norm.ppf(0.975)) ** 2
    return student * np.append(1, np.maximum(quietness, 1)) ** (BORROWED_ITEMS / df)


def _summarise(e: Evidence, key: Key, y: np.ndarray, x: np.ndarray | None) -> Contrast:
    dataset, error = e.clusters.strata, y if x is None else _errors(e, key, y, x)
    if problem := e.mean(error).problem:
        raise Missing(problem)
    items = np.bincount(dataset, np.isfinite(error))
    residuals = error - dataset_means(error, dataset)[dataset]
    squares, df = np.bincount(dataset, np.nan_to_num(residuals) ** 2), np.maximum(items - 1, 0)
    average = squares.sum() / df.sum()
    scale = np.sqrt((squares + BORROWED_ITEMS * average) / (df + BORROWED_ITEMS))
    residuals /= scale[dataset]
    skew = float(np.nanmean(residuals**3) / np.nanmean(residuals**2) ** 1.5)
    mean_y, mean_x = (
        dataset_means(where_known(z, error), dataset)
        for z in (y, np.ones(len(y)) if x is None else x)
    )
    doubt = _doubt(residuals, df, average / scale**2)
    return Contrast(
        np.nan_to_num(mean_y), np.nan_to_num(mean_x, nan=1.0), items, scale, skew, doubt, residuals
    )


def _whitening(residuals: np.ndarray) -> np.ndarray:
    """The matrix that leaves of each row, (rows, items), what the rows before it do not predict."""
    rows, items = residuals.shape
    covariance = (residuals @ residuals.T + rows / 4 * np.eye(rows)) / (items + rows / 4)
    return np.linalg.inv(np.linalg.cholesky(covariance))


@dataclass(frozen=True)
class Observations:
    logistic: bool
    datasets: list[str]
    arms: list[str]
    deltas: dict[float, float]  # baseline radius -> δ
    dataset: np.ndarray  # each item's
    components: list[strata.Component]
    contrasts: dict[Key, Contrast]  # the model has a row for each
    lacking: dict[Key, Reason]  # why each other parameter has no contrast

    @property
    def links(self) -> list[str]:
        return [link_of(key.parameter, self.logistic) for key in self.contrasts]

    @property
    def curve_rows(self) -> list[int]:
        return [row for row, key in enumerate(self.contrasts) if key.parameter == CURVE]

    def statistics(self) -> dict[str, np.ndarray]:
        """The likelihood's data, each with a row for each contrast."""
        data = {
            name: np.array([getattr(contrast, name) for contrast in self.contrasts.values()], float)
            for name in ("y", "x", "used", "weights", "scale", "skew", "doubt", "residuals")
        }
        residuals, (J, K), F = data.pop("residuals"), data["y"].shape, len(self.components)
        # An item's radii go together, so each enters less what its nearer ones predict.
        mixing, curve = np.eye(J), self.curve_rows
        mixing[np.ix_(curve, curve)] = _whitening(np.nan_to_num(residuals[curve]))
        mixed, alike = mixing @ np.nan_to_num(residuals), defaultdict(list)
        for j in range(J):
            alike[np.isfinite(residuals[j]).tobytes()].append(j)
        # The deviates of each contrast: the pooled mean, each dataset's departure and each stratum.
        pooled, departures, within = 0, slice(1, 1 + K), slice(1 + K, None)
        df, loads = np.zeros((J, 1 + K + F)), np.ones((J, 1 + K + F, F))
        squares = np.zeros((J, F))
        for pattern, rows in alike.items():
            known, having = np.frombuffer(pattern, bool), data["used"][rows[0]] > 0
            design = self.dataset[known], [part.codes[known] for part in self.components[:-1]]
            anova = strata.strata(mixed[rows][:, known].T, *design)
            df[rows, within], loads[rows, within] = anova.df, anova.loads
            squares[rows] = anova.squares.T
            covariances = strata.covariances_of_means(*design)
            df[rows, pooled], df[rows, departures] = 1, having * (1 - 1 / having.sum())
            for j in rows:
                w = data["scale"][j, having] / data["scale"][j, having].sum()
                loads[j, pooled] = w @ covariances @ w
                loads[j, departures][having] = strata.unshared(covariances)
        loads[:, : 1 + K] *= data.pop("doubt")[:, :, None]
        small = [
            name in ("alpha", CURVE) or (name == "epsilon" and not self.logistic)
            for name, *_ in self.contrasts
        ]
        # Small values move in proportion when their centre does, and others in step.
        data["in_step_below"] = np.where(small, SLIGHT_DAMAGE, 1e3)[:, None]
        return data | {"mixing": mixing, "squares": squares, "df": df, "loads": loads}


def observe(evidence: dict[str, Evidence], logistic: bool) -> Observations:
    """`evidence` is on the form's scale. The two linear variants have the same contrasts."""
    e, variant = headline(evidence), VARIANTS["logistic" if logistic else "relaxed"]
    deltas, measured, lacking = measures.baseline_radii(e), {}, {}
    for key in measures.keys(e, list(deltas)):
        try:
            measured[key] = _summarise(e, key, *measures.contrast(e, key, variant, list(deltas)))
        except Missing as missing:
            lacking[key] = missing.reason
    factors = {name: e.clusters.factors[name] for name in e.clusters.crossing.factors}
    return Observations(
        logistic,
        [scope.dataset for scope in by_dataset(evidence)],
        e.targeted,
        deltas,
        e.clusters.strata,
        strata.components(e.clusters.strata, factors),
        measured,
        lacking,
    )
