"""Each test of a family, as a row of tests.csv."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from causalprobe.files.header import column_name, spellings
from causalprobe.inference.clusters import Clusters
from causalprobe.inference.paired import Difference, paired_difference
from causalprobe.paired.arms import Units
from causalprobe.paired.items import Question
from causalprobe.progress import progress


def paired_differences(question: Question, units: Units) -> Iterator[Difference]:
    factors = {name: units.codes[name].to_numpy() for name in question.clusters}
    everything = Clusters(units.strata, factors)
    step, bounds = 0.0, None
    if units.two_valued:
        step = units.extremes[1] - units.extremes[0]
        bounds = (-step, step) if question.condition or question.minus else units.extremes
    taken, clusters = np.arange(len(units.strata)), everything
    with progress("Testing", len(units.family)) as advance:
        for pairs in units.family:
            if not np.array_equal(pairs.units, taken):  # most tests share their units
                taken, clusters = pairs.units, everything.take(pairs.units)
            references = pairs.references
            if units.by_draw is not None:  # each draw counts once, however many rows it has
                references = units.by_draw[pairs.partners].mean(1)
            yield paired_difference(clusters, pairs.values, references, step=step, bounds=bounds)
            advance(1)


def by_columns(by: str | Sequence[str], units: Units, taken: pd.Index) -> pd.DataFrame:
    """Under the names as the user spelt them, unless a column of ours has one."""
    spelt = {column_name(name): name for name in spellings(by)}
    columns = {}
    for name in units.family[0].by:
        title = f"by_{name}" if name in taken else spelt[name]
        columns[title] = pd.array([pairs.by[name] for pairs in units.family])
    return pd.DataFrame(columns, index=range(len(units.family)))
