"""The nouns that fill the built-in constructions."""

from dataclasses import dataclass
from pathlib import Path

from causalprobe.errors import InputError
from causalprobe.files.tables import read_table
from causalprobe.prompts.agreement.stimuli import Forms, read_words
from causalprobe.settings import RESOURCES

BUILT_IN = ("wide", "marvin-linzen")
CLASSES = ("animate", "inanimate")


@dataclass(frozen=True)
class Lexicon:
    name: str
    subjects: dict[str, list[Forms]]  # by class; these and the distractors are sorted
    distractors: list[Forms]


def read_lexicon(name: str | Path) -> Lexicon:
    """A built-in lexicon, or a table of `singular, plural, class` and optionally `role`."""
    if name not in BUILT_IN and not Path(name).exists():
        raise InputError(f"The lexicon {name} is neither a file nor {' nor '.join(BUILT_IN)}.")
    path = RESOURCES / f"lexicon-{name}.csv" if name in BUILT_IN else Path(name)
    subjects: dict[str, set[Forms]] = {kind: set() for kind in CLASSES}
    distractors = set()
    for rows in read_table(path, ["singular", "plural", "class"], ["role"]):
        forms = (map(str.lstrip, read_words(rows, column)) for column in ("singular", "plural"))
        cells = zip(*forms, rows.texts("class"), rows.texts("role", required=False), strict=True)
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
    return Lexicon(str(name), {k: sorted(v) for k, v in subjects.items()}, sorted(distractors))
