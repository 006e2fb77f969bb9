"""What a simulation is asked for: the true parameters, and the study's size."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.settings import MAX_DRAWS, MAX_PROBES, MAX_RADII, in_range, one_of
from causalprobe.study import arms
from causalprobe.study.samples.reduce import MAX_DATASETS
from causalprobe.study.samples.schema import MAX_CELLS

BREAKABLE = ("A1", "A2", "A3'", "A3", "A4", "A5", "A6'", "A6", "A7")
LINKS = ("linear", "logistic")
# The targeted arms, with the number that each leaves in the subspace.
NUMBER = dict(
    zip([arms.MATCH_SUBJECT, *list(arms.PAPER_RADII)[1:]], (0, 0.5, 0.2, 0.4, 0.6), strict=True)
)
MAX_PULL = 20  # in log-odds


def _offsets(datasets: int) -> np.ndarray:
    return np.linspace(-1, 1, datasets) if datasets > 1 else np.zeros(1)


@checks_types
@dataclass(frozen=True, kw_only=True)
class Truth:
    """The parameters, as means over datasets. The defaults keep every assumption."""

    alpha: float = 0.05  # under the logistic link, the distractor's pull in log-odds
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
    template_sd: float = 0.0  # of a template's effect on α, ε and c, and again on each arm's α
    probe_sd: float = 0.0  # of a probe's effect on γ, and on each arm's α
    link: str = "linear"
    ratio_spread: float = 0.0  # datasets' α ratios differ by up to about this share
    subject_weight: float = 1.0  # the part of its full effect that swapping the subject has

    def __post_init__(self) -> None:
        one_of("link", self.link, LINKS)
        most = MAX_PULL if self.logistic else 1
        in_range("alpha", self.alpha, 0, most)
        for name in ("epsilon", "ceiling", "gamma", "spread", "ratio_spread", "subject_weight"):
            in_range(name, getattr(self, name), 0, 1)
        for name in ("lemma_sd", "arm_sd", "template_sd", "probe_sd"):
            in_range(name, getattr(self, name), 0, 1)
        in_range("noise", self.noise, 1e-4, 0.9)
        if self.logistic and {self.epsilon, self.ceiling} & {0, 1}:
            raise InputError("The logistic link needs epsilon and ceiling other than 0 and 1.")
        if not callable(self.Delta):
            in_range("Delta", self.Delta, 1e-3, 1e6)
        for name, ratio in self.alpha_ratio.items():
            one_of("arm", name, tuple(NUMBER))
            in_range(f"The α ratio of {name}", ratio, 0, 1e6)
        for name in NUMBER:
            largest = self.alpha_ratio.get(name, 1.0) * (1 + self.ratio_spread)
            in_range(f"α of {name} in a dataset", largest * self.alphas(2).max(), 0, most)
        for name in self.violate:
            one_of("assumption", name, BREAKABLE)

    @property
    def logistic(self) -> bool:
        return self.link == "logistic"

    def effective(self) -> "Truth":
        """With the violations that are only other values of the parameters filled in."""
        return replace(self, epsilon=0.08, ceiling=0.5) if "A6" in self.violate else self

    def by_dataset(self, value: float, datasets: int) -> np.ndarray:
        return value + self.spread * min(value, 1 - value) * _offsets(datasets)

    def alphas(self, datasets: int) -> np.ndarray:
        if self.logistic:
            return self.alpha * (1 + self.spread * _offsets(datasets))
        return self.by_dataset(self.alpha, datasets)

    def ratios(self, arm: str, datasets: int) -> np.ndarray:
        """Larger where α is, and scaled so that the ratio of the pooled gaps is the one given."""
        shares = 1 + self.ratio_spread * _offsets(datasets)
        pooled = np.average(shares, weights=self.alphas(datasets) + 1e-12)
        return self.alpha_ratio.get(arm, 1.0) * shares / pooled

    def damage(self, delta: np.ndarray) -> np.ndarray:
        curve = (
            self.Delta(delta) if callable(self.Delta) else 1 - 0.5 ** ((delta / self.Delta) ** 2.6)
        )
        return np.where(np.isclose(delta, 6), 0.8, curve) if "A5" in self.violate else curve


@checks_types
@dataclass(frozen=True, kw_only=True)
class Layout:
    """The size of a simulated study; the defaults are about those of the default run."""

    datasets: int = 6
    items: int | Sequence[int] = 60  # per dataset
    subjects: int = 60
    distractors: int = 60
    radii: int = 3
    draws: int = 2
    templates: int | None = None  # by default 60 if they have effects, and otherwise no column
    probes: int | None = None  # likewise, 5

    def __post_init__(self) -> None:
        limits = {"datasets": MAX_DATASETS, "radii": MAX_RADII, "draws": MAX_DRAWS}
        limits |= dict.fromkeys(("subjects", "distractors", "templates"), 10**6)
        for name, limit in (limits | {"probes": MAX_PROBES}).items():
            in_range(name, getattr(self, name), 1, limit)
        if len(self.sizes) != self.datasets or min(self.sizes) < 1:
            raise InputError("Give one positive number of items, or one for each dataset.")
        in_range("Items × arms", sum(self.sizes) * 2 * len(list(self.cells())), 1, MAX_CELLS)

    @property
    def sizes(self) -> list[int]:
        return np.repeat(self.items, 1 if np.ndim(self.items) else self.datasets).tolist()

    def cells(self) -> Iterator[tuple[str, float, bool, int]]:
        """Intervention, radius, control and number of draws."""
        yield from ((name, 0.0, False, 1) for name in arms.UNTARGETED if name != arms.BASELINE)
        for name in (arms.BASELINE, *NUMBER):
            for radius in arms.radii_of(name, arms.PAPER_RADII.get(name), self.radii):
                yield name, radius, False, self.draws
                if name != arms.BASELINE:
                    yield name, radius, True, self.draws
