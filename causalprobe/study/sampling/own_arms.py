"""Whether a user's interventions still make the moves that their run's folder holds.

A run's identity has a function's source, which does not show the values that the function reads.
"""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from causalprobe.errors import InputError
from causalprobe.runs.folder import Run, read_shard, whole_shards
from causalprobe.study.arms.definitions import TARGETED
from causalprobe.study.samples.schema import MOVED_DISTANCES
from causalprobe.study.sampling.plan import Plan
from causalprobe.study.sampling.sampler import Job


def _first_stored(run: Run, rows_per_item: int) -> tuple[int, pa.Table] | None:
    """An item's index and its rows."""
    for index in whole_shards(run):
        with suppress(InputError):  # a damaged shard is sampled again
            item = index * run.manifest["shard_rows"] // rows_per_item
            return item, read_shard(run.shard(index))[:rows_per_item]
    return None


def _moved_otherwise(one: pa.Table, other: pa.Table, tolerance: float) -> set[str]:
    a, b = (np.column_stack([rows[x] for x in MOVED_DISTANCES]) for rows in (one, other))
    differs = (np.abs(a - b).max(1) > tolerance * np.abs(a).max(1)) & ~np.array(one["control"])
    return set(np.array(one["intervention"])[differs])


def check_own_arms(plan: Plan, job: Job, run: Run) -> None:
    """One stored item is sampled again. An arm that draws its own random numbers cannot be checked."""
    own = {arm.name for arm in plan.grid.targeted if arm not in TARGETED}
    if not own or not (first := _first_stored(run, plan.grid.rows_per_item)):
        return
    item, stored = first
    now = job.sampler(plan.model)([plan.items[item]])
    tolerance = 1e-3 if plan.model.precision == "float32" else 0.05  # for another device's rounding
    if changed := own & _moved_otherwise(stored, now, tolerance):
        changed -= _moved_otherwise(now, job.sampler(plan.model)([plan.items[item]]), 1e-6)
    if changed:
        raise InputError(
            f"{run.path} holds a run in which {min(changed)} made other moves than it does "
            "now; give another --out, or the same intervention to resume it."
        )
