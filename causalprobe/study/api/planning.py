"""`simulate` and `power`: trying a design before paying for it. No torch."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.files.destination import Destination, keep_earlier, optional_destination
from causalprobe.files.results import write_csv
from causalprobe.inference.reasons import say
from causalprobe.progress import tracked
from causalprobe.reporting.blocks import Block, Picture, Table, opening
from causalprobe.reporting.phrases import counted
from causalprobe.reporting.render import save_picture
from causalprobe.reporting.result import Result
from causalprobe.runs.folder import Run, format_version, shard_bytes, versions
from causalprobe.runs.resume import Computed, Shards, resuming, run_to_resume
from causalprobe.settings import in_range, one_of
from causalprobe.study.analysis.evidence import headline, scopes
from causalprobe.study.analysis.power import power_rows
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.api.opening import Folder, open_samples, source_paths
from causalprobe.study.report import power_figure
from causalprobe.study.samples.source import Source
from causalprobe.study.simulation.scenario import Layout, Truth
from causalprobe.study.simulation.simulator import Simulator

SHARD_ROWS = 250_000
TARGET = 0.8
SINCE_FORMAT_2 = """
    template_sd probe_sd link ratio_spread subject_weight templates probes
""".split()


def _as_in_format_1(truth: Truth) -> Truth:
    """That format broke A3 by moving no α, and A6′ by weakening the subject."""
    if "A3" in truth.violate:
        truth = replace(truth, alpha_ratio={})
    if "A6'" in truth.violate:
        truth = replace(truth, subject_weight=0.3)
    return replace(truth, violate=[name for name in truth.violate if name not in ("A3", "A6'")])


def _simulated_shards(simulator: Simulator, shards: Shards) -> Computed:
    for index, items in shards.items():
        table = simulator.table(slice(items[0], items[-1] + 1), index)
        yield index, shard_bytes(pa.Table.from_pandas(table, preserve_index=False))


@checks_types
def simulate(
    out: Folder,
    truth: Truth | None = None,
    layout: Layout | None = None,
    *,
    seed: int = 0,
    overwrite: bool = False,
) -> Run:
    """Write a run's folder of samples drawn from A6, with the true values in truth.csv.

    Example:
        simulate("runs/known", Truth(gamma=0.4), Layout(radii=1))
    """
    asked, layout, to = truth or Truth(), layout or Layout(), Destination(Path(out), (), overwrite)
    to.check(["truth.csv"])
    is_first_format = format_version(run_to_resume(to)) == 1
    simulator = Simulator(_as_in_format_1(asked) if is_first_format else asked, layout, seed)
    parameters = simulator.parameters()
    settings = asdict(asked.effective()) | asdict(layout) | {"seed": seed}
    if callable(asked.Delta):
        settings["Delta"] = parameters.query("parameter == 'Delta'")["value"].unique().tolist()
    if is_first_format:
        usual = asdict(Truth()) | asdict(Layout())
        settings = {k: x for k, x in settings.items() if k not in SINCE_FORMAT_2 or x != usual[k]}
        settings["alpha_ratio"] = simulator.truth.alpha_ratio
    per_item = 2 * sum(draws for *_, draws in layout.cells())
    size = max(1, SHARD_ROWS // per_item)
    items = range(sum(layout.sizes))
    with resuming(to, settings, None) as writer:
        with to.staging() as stage:
            write_csv(stage / "truth.csv", parameters)
        if not writer.started:
            description = {"simulation": writer.identity, "versions": versions()}
            writer.start(description, rows=len(items) * per_item, shard_rows=size * per_item)
        writer.fill(items, partial(_simulated_shards, simulator))
    return writer.run


@dataclass(frozen=True, repr=False, eq=False)
class Power(Result):
    table: pd.DataFrame  # every size tried

    @property
    def needed(self) -> pd.DataFrame:
        """For each arm and number of levels, the size with the fewest samples that reaches 80%."""
        enough = self.table[self.table["power"] >= TARGET]
        order = (enough["items"] * enough["draws"]).sort_values(kind="stable").index
        return enough.loc[order].drop_duplicates(["intervention", *self._levels]).sort_index()

    @property
    def _levels(self) -> list[str]:
        """The columns that count a factor's levels."""
        columns = self.table.columns
        return list(columns[columns.get_loc("ratio") + 1 : columns.get_loc("items")])

    def _shown(self, rows: pd.DataFrame, caption: str, name: str) -> Table:
        cells = rows[["intervention", *self._levels, "items", "draws"]]
        power = [f"{p:.2f} ± {e:.2f}" for p, e in rows[["power", "mc_error"]].to_numpy()]
        return Table(caption, cells.assign(power=power).rename(columns=str.capitalize), name=name)

    @property
    def _picture(self) -> Picture:
        return Picture("power", "Power by size.", partial(power_figure.power, self.table, TARGET))

    def _blocks(self) -> list[Block]:
        pilot, needed = self.table[self.table["pilot"]], self.needed
        moves = counted(self.table["intervention"].nunique(), "move")
        ratio = self.table["ratio"].iloc[0]
        enough = (pilot["power"] >= TARGET).sum()
        answer = [f"A study of the pilot's size reaches 80% power for {enough} of {moves}."]
        if enough < len(pilot):
            answer.append(
                f"The sizes that were tried reach it for {needed['intervention'].nunique()} of {moves}."
            )
        meaning = (
            f"Power is the chance of finding a move that makes the distracting noun pull {ratio:g} times "
            "as hard as after a random move."
        )
        tables = [
            self._shown(pilot, f"Power for an α ratio of {ratio:g} at the pilot's size", "power")
        ]
        if len(needed):
            caption = "The smallest sizes tried that reach 80% (items are per dataset)"
            tables.append(self._shown(needed, caption, "sizes-needed"))
        return [*opening([answer, [meaning]], self.notes), self._picture, *tables]


@checks_types
def power(
    pilot: Source,
    out: Folder | None = None,
    *,
    ratio: float = 0.75,
    intervention: str | None = None,
    simulations: int = 400,
    seed: int = 0,
    overwrite: bool = False,
) -> Power:
    """The power of the primary gap test to find an α `ratio`, at sizes around the pilot's.

    With `out`, writes power.csv and power.png there.

    Example:
        power("runs/quick", ratio=1.33).needed
    """
    in_range("ratio", ratio, 0.01, 100)
    in_range("simulations", simulations, 10, 100_000)
    in_range("seed", seed, 0, 2**32 - 1)
    if ratio == 1:
        raise InputError("A ratio of 1 is no effect, so there is nothing to detect.")
    to = optional_destination(out, ["power.csv", "power.png"], source_paths(pilot), overwrite)
    means = open_samples(pilot)
    e = headline(scopes(means, means.probability))
    if intervention is not None:
        one_of("intervention", intervention, tuple(e.targeted))
    names, failures = [intervention] if intervention else e.targeted, []
    rows: list[dict] = []
    for name in tracked("Simulating power (arms)", names):
        try:
            rows += power_rows(e, name, ratio, simulations, seed)
        except Missing as missing:
            failures.append(f"The pilot cannot give the power for {name}: {say(missing.reason)}.")
    if not rows:
        raise InputError(failures[0] if failures else "The pilot has no targeted arm.")
    result = Power(pd.DataFrame(rows), notes=[*means.notes, *failures])
    if to:
        with to.staging() as stage:
            write_csv(stage / "power.csv", result.table)
            save_picture(result._picture, stage / "power.png")
            keep_earlier(to, stage, ("power.csv", "power.png"))
    return result
