"""What a user can choose, with the defaults and limits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.feature import NUMBER, parse_feature

RESOURCES = Path(__file__).parent / "resources"
DEFAULT_MODEL = "google-bert/bert-base-cased"
DEFAULT_LAYER = 7
DEFAULT_PROBES = 8  # by chance, eight agree in sign once in 128, and five once in 16
MAX_RADII = 128
MAX_DRAWS = 256
MAX_ITEMS = 100_000  # per dataset
MAX_PROBES = 64
TEMPLATES = ("varied", "paper")

TASKS = ("subject-number", "distractor-number", "role", "reflexive", "gender", "ioi")
TASK_ITEMS = 120
ANSWER = "answer"  # the region at which the prediction is read
EVERY_TOKEN = "all"  # the region that is the whole sentence
LEARNED = ("means", "leace", "das")
POOLED = "all"  # the `dataset` of pooled result rows


@dataclass(frozen=True)
class Preset:
    lexicon: str
    templates: str
    items: int | None  # per dataset; None is all of them
    radii: int
    draws: int


PRESETS = {
    "quick": Preset("wide", "varied", items=60, radii=3, draws=2),
    "paper": Preset("marvin-linzen", "paper", items=None, radii=16, draws=16),
}


def one_of(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"The {name} is {value!r}; choose one of {', '.join(choices)}.")


def in_range(name: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise InputError(f"{name} must be between {low:,} and {high:,}, not {value:,}.")


@checks_types
@dataclass(frozen=True, kw_only=True)
class Design:
    """Which sentences and interventions a run samples. A field left None follows the preset."""

    preset: str = "quick"
    lexicon: str | Path | None = None
    templates: str | None = None  # the built-in templates that a lexicon fills
    stimuli: str | Path | None = None
    verbs: str | Path | None = None
    items: int | None = None  # per dataset; with `stimuli`, None means all of them
    radii: int | None = None
    draws: int | None = None
    seed: int = 0
    match: str = "subspace"  # the space in which a control moves as far as its targeted draw
    cone_rate: float = 5.0  # λ of §3.6, which the paper leaves open
    feature: str | None = None  # as in gender:masculine,feminine; by default, number
    arms: str | Sequence[str] | None = None  # the targeted ones to run; by default all

    def __post_init__(self) -> None:
        if self.arms is not None:
            names = self.arms if isinstance(self.arms, str) else ",".join(self.arms)
            object.__setattr__(self, "arms", tuple(filter(None, map(str.strip, names.split(",")))))
        one_of("preset", self.preset, tuple(PRESETS))
        one_of("space to match in", self.match, ("subspace", "hidden"))
        if self.templates is not None:
            one_of("set of templates", self.templates, TEMPLATES)
        in_range("items", self.items, 1, MAX_ITEMS)
        in_range("radii", self.radii, 1, MAX_RADII)
        in_range("draws", self.draws, 1, MAX_DRAWS)
        in_range("seed", self.seed, 0, 2**32 - 1)
        in_range("cone-rate", self.cone_rate, 0.001, 1000)
        if self.stimuli is not None and self.lexicon is not None:
            raise InputError("Give stimuli or a lexicon, not both: stimuli hold their own nouns.")
        if parse_feature(self.feature) != NUMBER and self.stimuli is None:
            raise InputError(
                "The built-in templates are about number; another feature needs --stimuli."
            )
        if self.stimuli is not None and self.templates is not None:
            raise InputError(
                "Give stimuli or templates, not both: stimuli hold their own templates."
            )

    @property
    def values(self) -> tuple[str, str]:
        """The feature's, which name the columns of the stimuli and the verbs."""
        return parse_feature(self.feature).values

    def resolved(self) -> "Design":
        """The same design with the preset's values filled in."""
        preset = PRESETS[self.preset]
        design = replace(self, radii=self.radii or preset.radii, draws=self.draws or preset.draws)
        if self.stimuli is not None:
            return design
        return replace(
            design,
            lexicon=self.lexicon or preset.lexicon,
            templates=self.templates or preset.templates,
            items=self.items or preset.items,
        )
