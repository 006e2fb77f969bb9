"""`evaluate`: agreement errors with no intervention."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from causalprobe.errors import InputError
from causalprobe.files.results import write_csv
from causalprobe.models.loading import as_model
from causalprobe.models.masked_lm import MaskedLM
from causalprobe.reporting.blocks import Block, Table, Text, intervals
from causalprobe.reporting.render import Printable
from causalprobe.sampling.agreement import score_pairs
from causalprobe.settings import DEFAULT_MODEL, Design
from causalprobe.stimuli.pairs import frame_pairs, read_pairs
from causalprobe.store.schema import OUTCOMES
from causalprobe.study.error_rates import error_rates


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Printable):
    errors: pd.DataFrame  # by condition and metric
    pairs: pd.DataFrame

    def _blocks(self) -> list[Block]:
        cells = {"Condition": self.errors["condition"].to_numpy()[:: len(OUTCOMES)]}
        cells["Scored"] = self.errors.loc[self.errors["metric"] == "sd", "scored"].to_numpy()
        cells |= {m: intervals(self.errors[self.errors["metric"] == m], "error") for m in OUTCOMES}
        kinds = "; ".join(kind for kind in self.errors["interval"].unique() if kind)
        blocks: list[Block] = [
            Table("Agreement error, with 95% intervals", pd.DataFrame(cells)),
            Text(f"Intervals: {kinds or 'none'}."),
        ]
        reasons = self.pairs["reason"].str.replace(r" ['\"].*['\"] ", " ", regex=True)
        if len(counts := reasons[reasons != ""].value_counts()):
            blocks.append(
                Table(
                    "Pairs not fully scored",
                    pd.DataFrame({"Pairs": counts.to_numpy(), "Reason": counts.index}),
                )
            )
        return blocks


def _as_sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + "." * text[-1:].isalnum()


def evaluate(
    files: str | Path | Sequence[str | Path] = (),
    out: str | Path | None = None,
    *,
    design: Design | None = None,
    model: str | Path | MaskedLM = DEFAULT_MODEL,
    revision: str | None = None,
    as_is: bool = False,
    device: str = "auto",
) -> Evaluation:
    """Agreement error under all four metrics, by condition.

    `files` are tables of `sentence_good` and `sentence_bad`, or SyntaxGym suites; as in the paper,
    their sentences get a capital and a full stop, unless `as_is`. Without files, the sentences
    are those of `design`. With `out`, writes evaluation.csv and pairs.csv there.
    """
    design = design or Design()
    paths = [Path(files)] if isinstance(files, str | Path) else [Path(file) for file in files]
    if paths and (design.lexicon or design.templates or design.stimuli or design.items):
        raise InputError(
            "Give files of pairs, or a lexicon, templates, stimuli and items, not both."
        )
    pairs = (
        [pair for path in paths for pair in read_pairs(path)]
        if paths
        else list(frame_pairs(design.resolved()))
    )
    if not pairs:
        raise InputError("There are no pairs to score.")
    if paths and not as_is:
        pairs = [replace(p, good=_as_sentence(p.good), bad=_as_sentence(p.bad)) for p in pairs]
    scored = score_pairs(as_model(model, device, revision), pairs, design.verbs)
    errors = error_rates(scored)
    if out is not None:
        write_csv(Path(out, "evaluation.csv"), errors)
        write_csv(Path(out, "pairs.csv"), scored)
    return Evaluation(errors, scored)
