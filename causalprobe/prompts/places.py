"""Sites at regions, as a user lists them or as a run of `patch` found them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from causalprobe.engine.sites import Site
from causalprobe.errors import InputError
from causalprobe.files.header import column_name
from causalprobe.files.tables import read_table
from causalprobe.prompts.factors import PAIR
from causalprobe.settings import EVERY_TOKEN

Places: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Sequence[str | Mapping[str, Any]]
_LISTED = re.compile(r"$|(L\d|embed|\d+\.\d)[^/]*$")  # sites or slips for them, and not a path


class Place(NamedTuple):
    site: Site
    region: str
    group: str


def places_table(places: Places) -> Path | pd.DataFrame:
    """From a table, a folder of `patch`, or a list in which each reads like site:region:group."""
    if isinstance(places, pd.DataFrame):
        return places
    if isinstance(places, str) and _LISTED.match(places) and not Path(places[:200]).is_file():
        places = places.split(",")
    if isinstance(places, str | os.PathLike):
        return Path(places, "effects.csv") if Path(places).is_dir() else Path(places)
    rows = [
        dict(zip(Place._fields, x.split(":", 2), strict=False)) if isinstance(x, str) else x
        for x in filter(None, places)
    ]
    return pd.DataFrame(rows, columns=Place._fields)


def read_places(table: Path | pd.DataFrame) -> Iterator[Place]:
    """Of a result of `patch`, those that have a sign in the pooled rows."""
    if isinstance(table, pd.DataFrame) and table.empty:
        return
    names, pooled = (*Place._fields, "sign", "direction", "dataset"), None
    for rows in read_table(table, names[:1], names[1:]):
        cells = zip(*(rows.texts(name, required=name == "site") for name in names), strict=True)
        for row, (name, region, group, sign, direction, dataset) in enumerate(cells):
            pooled = pooled or dataset
            is_found = sign and direction != "difference" and dataset == pooled
            if "sign" in rows.columns and not is_found:
                continue
            try:
                site = Site.parse(name)
            except InputError as error:
                raise rows.fault(row, "site", str(error).removesuffix(".")) from error
            yield Place(site, column_name(region) or EVERY_TOKEN, group or str(site))


def found_on(table: Path | pd.DataFrame) -> set[str]:
    """The pairs of prompts on which `patch` found these places, if its folder tells."""
    if not (isinstance(table, Path) and table.name == "effects.csv"):
        return set()
    if not (items := table.with_name("items.csv")).exists():
        return set()
    column = column_name(PAIR)
    return {pair for rows in read_table(items, [column]) for pair in rows.verbatim(column)}
