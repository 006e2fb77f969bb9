"""The circuit that a user claims, and the items that can test it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.prompts.factors import PAIR, TEMPLATE
from causalprobe.prompts.items import Items, ItemSource
from causalprobe.prompts.places import Place, found_on, read_places
from causalprobe.settings import EVERY_TOKEN

MAX_GROUPS = 200
_INSIDE = {"head": "attn", "neuron": "mlp"}


def read_circuit(table: Path | pd.DataFrame) -> list[Place]:
    if not (circuit := list(dict.fromkeys(read_places(table)))):
        raise InputError("The circuit is empty: it names no site, or none that has a sign.")
    kinds = {place.site.kind: place.site for place in circuit}
    for kind, site in kinds.items():
        if kind not in (*_INSIDE, *_INSIDE.values()):
            raise InputError(f"A circuit has heads, sublayers or neurons, and {site} is none.")
        if holder := kinds.get(_INSIDE.get(kind, "")):
            raise InputError(
                f"Name {kind}s or sublayers such as {holder}, which hold them; not both."
            )
    if len({place.group for place in circuit}) > MAX_GROUPS:
        raise InputError(f"The circuit has over {MAX_GROUPS} groups; give its sites a `group`.")
    return circuit


def donor_groups(items: Items) -> pd.Series:
    """Each item's number. Those of one template and length share the mean of their donors."""
    shapes = [(len(item.base.ids), item.base.readout) for item in items.chosen]
    table = items.table[["dataset", TEMPLATE]].assign(shape=shapes)
    return table.groupby(list(table), sort=False).ngroup()


def circuit_items(source: ItemSource, model: LanguageModel, circuit: Sequence[Place]) -> Items:
    for place in circuit:
        model.engine.require(place.site)
    if source.task == "role":
        raise InputError("The task role subtracts a control, which `circuit` cannot do.")
    items = source.choose(model, [*(place.region for place in circuit), EVERY_TOKEN])
    alone = donor_groups(items).drop_duplicates(keep=False).index
    items = items.without(dict.fromkeys(alone, "no other donor has its template and length"))
    order = donor_groups(items).argsort(kind="stable")  # so that each mean is needed only once
    return replace(items, chosen=[items.chosen[index] for index in order])


def flattery(table: Path | pd.DataFrame, items: Items) -> Iterator[str]:
    harm = "A circuit is flattered by the items that it was found on, so test it on fresh ones."
    if shared := items.table[PAIR].isin(found_on(table)).sum():
        yield f"{shared:,} of these {len(items.chosen):,} items were in the run of patch. {harm}"
    elif isinstance(table, pd.DataFrame) and "sign" in table:
        yield f"These sites are from a run of patch, whose items are not known here. {harm}"
