"""The paper's three constructions, filled from a lexicon of nouns."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from causalprobe.errors import InputError
from causalprobe.files.tables import read_table
from causalprobe.settings import RESOURCES
from causalprobe.stimuli.frames import Forms, Frame

BUILT_IN = ("wide", "marvin-linzen")


@dataclass(frozen=True)
class Construction:
    name: str
    subjects: str  # their class
    links: tuple[str, ...]  # what stands between the subject and "the {distractor}"


# Links and the first set of predicates are those of Marvin and Linzen (2018).
CONSTRUCTIONS = (
    Construction(
        "subject-relative",
        "animate",
        tuple(f"that {{subject: {verb}s|{verb}}}" for verb in ("like", "admire", "hate", "love")),
    ),
    Construction(
        "prepositional-animate",
        "animate",
        ("next to", "behind", "in front of", "near", "to the side of", "across from"),
    ),
    Construction("prepositional-inanimate", "inanimate", ("from", "by")),
)
_BE = ("is", "are")
_PAPER_PREDICATES: dict[str, list[tuple[Forms, str]]] = {
    "animate": [
        *(((f"{verb}s", verb), "") for verb in ("laugh", "swim", "smile")),
        *((_BE, f" {adjective}") for adjective in ("tall", "old", "young", "short")),
    ],
    "inanimate": [
        *((_BE, f" {adjective}") for adjective in ("good", "bad", "new", "popular", "unpopular")),
        (("brings", "bring"), " joy to people"),
        (("interests", "interest"), " people"),
    ],
}
# "Swims" is two pieces for BERT, and dropping its items would leave the lemmas unevenly used.
_PREDICATES = {
    kind: [(verb, rest) for verb, rest in predicates if verb[1] != "swim"]
    for kind, predicates in _PAPER_PREDICATES.items()
}


@dataclass(frozen=True)
class Lexicon:
    subjects: dict[str, list[Forms]]  # by class
    distractors: list[Forms]
    predicates: dict[str, list[tuple[Forms, str]]]

    def frames(
        self, construction: Construction, rng: np.random.Generator | None = None
    ) -> Iterator[Frame]:
        """Every frame once, in an order whose every beginning uses each factor's levels evenly."""
        fillers = [
            (f"The {{subject}} {link} the {{distractor}} {{verb}}{rest}.", verb)
            for link in construction.links
            for verb, rest in self.predicates[construction.subjects]
        ]
        subjects, distractors = (
            sorted(self.subjects[construction.subjects]),
            sorted(self.distractors),
        )
        if rng is not None:
            rng.shuffle(subjects)
            rng.shuffle(distractors)
            rng.shuffle(fillers)
        pairs = len(subjects) * len(distractors)
        for t in range(pairs * len(fillers)):
            subject = subjects[t % len(subjects)]
            distractor = distractors[_diagonal(t % pairs, len(subjects), len(distractors))]
            template, verb = fillers[_diagonal(t, pairs, len(fillers))]
            if subject != distractor:
                yield Frame(construction.name, template, subject, distractor, verb)


def _diagonal(t: int, rows: int, columns: int) -> int:
    """The column at step t of a walk along diagonals (row t mod rows) that visits each cell once."""
    return (t + t // math.lcm(rows, columns)) % columns


def read_lexicon(name: str | Path) -> Lexicon:
    """A built-in lexicon, or a table of `singular, plural, class` and optionally `role`."""
    if name not in BUILT_IN and not Path(name).exists():
        raise InputError(f"The lexicon {name} is neither a file nor {' nor '.join(BUILT_IN)}.")
    path = RESOURCES / f"lexicon-{name}.csv" if name in BUILT_IN else Path(name)
    subjects: dict[str, set[Forms]] = {"animate": set(), "inanimate": set()}
    distractors = set()
    for rows in read_table(path, ["singular", "plural", "class"], ["role"]):
        roles = rows.texts("role", required=False) if "role" in rows.columns else [""] * len(rows)
        cells = zip(*map(rows.texts, ("singular", "plural", "class")), roles, strict=True)
        for row, (singular, plural, kind, role) in enumerate(cells):
            kind, role = kind.lower(), role.lower()
            if kind not in subjects:
                raise rows.fault(row, "class", f"{kind!r} is neither animate nor inanimate")
            if role not in ("", "both", "subject", "distractor"):
                raise rows.fault(row, "role", f"{role!r} is not subject, distractor or both")
            if role != "distractor":
                subjects[kind].add((singular, plural))
            if role in ("distractor", "both") or (not role and kind == "animate"):
                distractors.add((singular, plural))
    if not distractors or not any(subjects.values()):
        raise InputError(f"{path} needs a noun that can be a subject and one to be a distractor.")
    predicates = _PAPER_PREDICATES if name == "marvin-linzen" else _PREDICATES
    return Lexicon({k: sorted(v) for k, v in subjects.items()}, sorted(distractors), predicates)
