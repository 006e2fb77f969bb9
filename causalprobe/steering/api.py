"""`steer`: does this vector do more than any other would?"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.arguments import checks_types
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.sites import Site, site_list
from causalprobe.errors import InputError
from causalprobe.files.header import column_names
from causalprobe.hashing import digest
from causalprobe.inference.draws import fewest_draws
from causalprobe.prompts.items import ItemSource
from causalprobe.prompts.reading import ColumnNames, ItemTable
from causalprobe.prompts.scopes import scopes
from causalprobe.reporting.stored import Published, run_record
from causalprobe.runs.sampling import even_batch, sample_items
from causalprobe.runs.workers import open_workers
from causalprobe.settings import ANSWER, DEFAULT_MODEL, in_range
from causalprobe.steering.analysis import steering
from causalprobe.steering.arms import of_contrast, of_vector
from causalprobe.steering.items import activations, overlap, read_contrast
from causalprobe.steering.report import FILES
from causalprobe.steering.sampling import SteerJob, steered_positions
from causalprobe.subspaces.files import Matrix, open_matrix

MAX_SAMPLES = 20_000_000  # which analysis holds in memory


@dataclass(frozen=True, repr=False, eq=False)
class Steering(Published):
    steering: pd.DataFrame  # as in steering.csv
    levels: pd.DataFrame  # as in levels.csv
    vectors: pd.DataFrame  # as in vectors.csv: a column for each site


def _doses(given: str | float | Sequence[float]) -> np.ndarray:
    parts = given.replace(",", " ").split() if isinstance(given, str) else np.ravel(given)
    doses = pd.to_numeric(pd.Series(parts), errors="coerce").astype(float)
    if not (np.isfinite(doses).all() and doses.any()):
        raise InputError(f"The doses are numbers, not all 0, as in -2,-1,1,2; not {given!r}.")
    return np.unique(doses + 0.0)


@checks_types
def steer(
    table: ItemTable,
    out: str | Path | None = None,
    *,
    vector: Matrix | None = None,
    contrast: str | os.PathLike[str] | pd.DataFrame | None = None,
    sites: str | Sequence[str] = (),
    doses: str | float | Sequence[float] = (-2, -1, 1, 2),
    regions: str | Sequence[str] = ANSWER,
    random: int = 99,
    items: int | None = None,
    columns: ColumnNames = None,
    chat: bool = False,
    clusters: str | Sequence[str] = (),
    seed: int = 0,
    model: str | Path | LanguageModel = DEFAULT_MODEL,
    revision: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    batch_tokens: int | None = None,
    start_token: bool = True,
    start: str | None = None,
    scheduler: Any = None,
    format: str = "html",
    overwrite: bool = False,
) -> Steering:
    """Add each dose of a vector at each of `sites`, and test it against `random` references.

    The `table` has `prompt, answer, wrong`, and the effect is the rise of their logit difference.
    Give the `vector`, or a `contrast` with `positive, negative`, whose mean difference it is.
    Writes steering.csv and a report to `out`, by default runs/steer. Calling again resumes.

    Example:
        steer("prompts.csv", vector="v.npy", sites="L7.resid", model="gpt2").steering
    """
    in_range("To let a p-value reach 0.05, the --random draws", random, fewest_draws(), 9999)
    if (vector is None) == (contrast is None):
        raise InputError("Give either a --vector or a --contrast.")
    if not (places := [Site.parse(name) for name in site_list(sites)]):
        raise InputError("Give --sites, where the vector is added, as in L7.resid.")
    amounts, given = _doses(doses), None if vector is None else open_matrix(vector, "The vector")
    pairs = [] if contrast is None else read_contrast(contrast)
    source = ItemSource(table, items=items, columns=columns, chat=chat, seed=seed, has_donors=False)
    to = FILES.destination(out or "runs/steer", (table, vector, contrast), overwrite, format)
    loading = revision, device, precision, batch_tokens, start_token, start
    with open_workers(model, *loading, scheduler) as workers:
        tested = source.choose(workers.model, column_names(regions) or [ANSWER])
        blank = [n for n, x in enumerate(tested.chosen) if not steered_positions(x, tested.regions)]
        tested = tested.without(dict.fromkeys(blank, "no such region comes before the answer"))
        groups = scopes(tested.table, tested.named, column_names(clusters))
        if given:
            arms = {site: of_vector(given, tested.model, site, random, seed) for site in places}
            cautions = [given.caution] if given.caution else []
        else:
            read = activations(pairs, tested.model, places, chat=chat)
            arms = {site: of_contrast(x, site, random, seed) for site, x in read.items()}
            cautions = [*overlap(pairs, tested)]
        cells, directions = [*product(map(str, arms), amounts.tolist())], len(arms[places[0]])
        count, draws = len(tested.chosen), directions - 1 if given else directions // 2
        in_range("The number of samples", count * len(cells) * directions, 1, MAX_SAMPLES)
        passes = len(amounts) * directions  # of an item at one site
        settings = {"pairs": len(pairs), "draws": draws, "regions": tested.regions}
        identity = {"vector": given.sha256 if given else digest(pairs), "sites or doses": cells}
        manifest, samples = sample_items(
            to,
            workers,
            tested,
            lambda: SteerJob(arms, amounts, tested.regions),
            identity={"command": "steer", "seed": seed, **settings, **identity},
            description=tested.description(*cautions),
            rows_per_item=len(cells) * directions,
            batch_size=even_batch(count, min(64, 2 * workers.batch_tokens / passes)),
        )
    measured = samples[["effect", "damage"]].to_numpy(float).reshape(count, len(cells), -1, 2)
    rows, levels, warnings = steering(measured, cells, draws, groups)
    vectors = pd.DataFrame({str(site): pd.Series(own[0]) for site, own in arms.items()})
    record = run_record(manifest, warnings) | settings
    return Steering(
        rows, levels, vectors, **FILES.publish(to, format, rows, record, levels, vectors)
    )
