"""Finding the columns that a reader wants among a table's own."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from causalprobe.errors import InputError
from causalprobe.files.cells import Origin, clean, unescape

HEADER_WITHIN = 50  # lines; titles and notes may come first
EVERY_OTHER: Sequence[str] = ["*"]  # as `optional`: every column that has a name of its own


def column_name(cell: Any) -> str:
    return re.sub(r"[\s_-]+", "_", unescape(clean(cell)).lower()).strip("_#")


@dataclass(frozen=True)
class Wanted:
    required: Sequence[str]
    optional: Sequence[str]
    spelt: Sequence[str] = ()
    headings: Sequence[str] = ()  # where no one column is required, any of these marks the header
    key: str | None = None  # under which one JSON object may hold the rows

    def shown_in(self, cells: Iterable[Any]) -> int:
        """How many of the columns that mark the header these cells name."""
        return len({*self.required, *self.headings} & set(map(column_name, cells)))

    def all_in(self, cells: Iterable[Any]) -> bool:
        return self.shown_in(cells) >= max(len(set(self.required)), bool(self.headings))

    def positions(self, source: Origin, header: Sequence[Any]) -> dict[str, int]:
        required, optional = self.required, self.optional
        source.header = [unescape(clean(cell)) for cell in header]
        names = [column_name(cell) for cell in source.header]
        if optional is EVERY_OTHER:
            optional = [name for name in names if name and names.count(name) == 1]
        if missing := [name for name in required if name not in names]:
            present = ", ".join(name[:30] for name in names[:14] if name) or "none"
            plural = "s" if len(missing) > 1 else ""
            spare = [name for name in names if name not in required]
            nearest = [near for name in missing for near in difflib.get_close_matches(name, spare)]
            hint = f"; did you mean {' or '.join(dict.fromkeys(nearest))}?" if nearest else "."
            raise InputError(
                f"{source.name} lacks the column{plural} {', '.join(missing)} (it has: {present}){hint}"
            )
        wanted = [name for name in (*required, *optional) if name in names]
        return {name: self._position(source, name, names) for name in wanted}

    def _position(self, source: Origin, name: str, names: list[str]) -> int:
        places = [at for at, own in enumerate(names) if own == name]
        exact = [at for at in places if source.header[at] in self.spelt]
        if len(places) > 1 and len(exact) != 1:
            found = ", ".join(source.header[at][:30] for at in places[:4])
            raise InputError(f"{source.name} has more than one column named {name} ({found}).")
        return (exact or places)[0]


def spellings(*given: str | Sequence[str] | None) -> list[str]:
    """The names in each `a,b` or `["a", "b"]`, as the user typed them."""
    lists = (x.split(",") if isinstance(x, str) else x for x in given if x is not None)
    return [clean(name) for names in lists for name in names]


def column_names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """`a,b` or `["a", "b"]`, as the readers spell them."""
    return tuple(dict.fromkeys(filter(None, map(column_name, spellings(given)))))
