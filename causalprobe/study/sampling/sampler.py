"""A batch of I items' rows of the samples table, R for each.

Only the finished columns come back from the device, so nothing before them waits for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from causalprobe.engine.batch import sent
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Activations, Logits, LogProbs, Passes, Replace
from causalprobe.errors import InputError
from causalprobe.prompts.agreement.metrics import Scorer
from causalprobe.study.arms import SWAP_SUBJECT
from causalprobe.study.arms.geometry import distances
from causalprobe.study.arms.moves import Clean, Grid, Moves
from causalprobe.study.arms.rivals import rival_shifts
from causalprobe.study.items import EncodedSentence, Item
from causalprobe.study.sampling.decoders import SPACES, Decoders
from causalprobe.study.sampling.mass import mass
from causalprobe.subspaces.subspace import Subspace

Columns = dict[str, Tensor]  # each (I, R), or (I, 1) where an item's rows share it


@dataclass(frozen=True)
class Calibrated:
    """A probe's subspace, with what the run's clean nouns say about it."""

    space: Subspace
    scale: float  # what one unit of radius is, as a squared distance in the subspace
    decoders: Decoders
    components: np.ndarray | None  # (rank, W), where `match-pca` runs


@dataclass(frozen=True)
class Job:
    """All that sampling needs besides the model and the items; small enough to send to a worker."""

    layer: int
    grid: Grid
    probes: dict[str, Calibrated]  # by label
    scorer: Scorer
    schema: pa.Schema  # the columns to write
    lend: Callable[[Sequence[Item]], np.ndarray] | None  # what rivals take from other items

    def sampler(self, model: LanguageModel) -> "Sampler":
        return Sampler(model, self)


def _arm_columns(moves: Sequence[Moves]) -> dict[str, np.ndarray]:
    """Each (R,). Rows come in pairs: each move as the paper runs it, then swapped."""
    counts = [2 * len(m.draw) for m in moves]
    return {
        "intervention": np.repeat([m.intervention for m in moves], counts),
        "control": np.repeat([m.control for m in moves], counts),
        "radius": np.concatenate([m.radius for m in moves]).repeat(2),
        "draw": np.concatenate([m.draw for m in moves]).repeat(2),
        "swapped": np.tile([False, True], sum(counts) // 2),
        "swaps_subject": np.repeat([m.intervention == SWAP_SUBJECT for m in moves], counts),
    }


def _item_columns(item: Item) -> dict[str, str]:
    return {
        "dataset": item.dataset,
        "item": item.name,
        "subject": item.subject,
        "distractor": item.distractor,
        "text": item.text,
        "verb": item.verb[item.plural],
        "template": item.template,
        "probe": item.probe,
    }


def _geometry(moves: Sequence[Moves], clean: Clean, space: Subspace) -> Columns:
    """Each move's length and distances, which its swapped row shares."""
    shift = torch.cat([m.shift for m in moves], dim=1)
    step = space.project(shift)
    s, v, d = space.project(torch.stack([clean.s, clean.v, clean.d]))
    columns = {"delta": step.norm(dim=2), "delta_hidden": shift.norm(dim=2)}
    columns |= distances(s, v, d, d + step)
    twice = torch.stack(list(columns.values())).repeat_interleave(2, dim=2)
    return dict(zip(columns, twice, strict=True))


def _decoded(
    decoders: Decoders, items: Sequence[Item], clean: Clean, vectors: Tensor, swaps: np.ndarray
) -> Columns:
    """`swaps` (R,) is where the subject's vector is its twin's."""
    names = (f"n_{space}" for space in SPACES)
    distractor = dict(zip(names, decoders(items, vectors).unbind(1), strict=True))
    both = torch.cat([clean.s, clean.subject_twin], dim=1)
    subjects = decoders(items, both)[:, SPACES.index("hidden")]
    return distractor | {"n_subject": subjects[:, sent(swaps.astype(int), subjects)]}


class Sampler:
    def __init__(self, model: LanguageModel, job: Job) -> None:
        self.model, self.job, self.site = model, job, model.engine.layer(job.layer)
        # The moves are made in float64, which Apple's GPUs lack.
        self.device = torch.device("cpu") if model.device.type == "mps" else model.device
        self.spaces = {label: probe.space.to(self.device) for label, probe in job.probes.items()}

    def __call__(self, given: Sequence[Item]) -> pa.Table:
        order = np.argsort([item.probe for item in given], kind="stable")
        items = [given[index] for index in order]
        clean, measured = self.clean_pass(items)
        arms, vectors, columns = self.moved(items, clean)
        logits = self.patched_pass(items, vectors, clean.subject_twin, arms["swaps_subject"])
        measured |= columns | self._errors(items, logits)
        block = torch.stack([x.double().expand(vectors.shape[:2]) for x in measured.values()])
        on_host = dict(zip(measured, block.cpu().numpy()[:, order.argsort()], strict=True))
        for item, row in np.argwhere(np.isnan(on_host["prob"])):
            raise InputError(
                f"The model's output is not finite under {arms['intervention'][row]} "
                f"for {given[item].text!r} in {self.model.precision}."
            )
        return self._table(given, arms, on_host)

    def _readouts(self, sentences: Sequence[EncodedSentence]) -> np.ndarray:
        return np.array([self.model.reads_at(sentence.verb) for sentence in sentences])

    def _errors(self, items: Sequence[Item], logits: Tensor) -> Columns:
        plural, verb_ids = [item.plural for item in items], [item.verb_ids for item in items]
        return self.job.scorer(logits, plural, verb_ids)

    def _run(self, passes: Passes) -> list[Tensor]:
        return [x.to(self.device) for x in self.model.engine.run(passes)]

    def clean_pass(self, items: Sequence[Item]) -> tuple[Clean, Columns]:
        """`prob_twin` is `prob` with the distractor's word itself in the other number."""
        scorer, own = self.job.scorer, 3 * np.arange(len(items))[:, None]
        sentences = [sentence for item in items for sentence in item.sentences]
        readout = self._readouts(sentences)
        subject, distractor = np.array([(x.subject, x.distractor) for x in sentences]).T
        twin, subject_twin = own + 1, own + 2
        passes = [own, own, own, twin, subject_twin]
        at = [subject[own], readout[own], distractor[own], distractor[twin], subject[subject_twin]]
        reads = (
            Activations(self.site, passes, at),
            LogProbs(own, readout[own], scorer.verbs.tokens),
            Logits(twin, readout[twin], scorer.tokens),
        )
        vectors, log_probs, logits = self._run(Passes([x.ids for x in sentences], reads=reads))
        columns = {"mass": mass(log_probs), "prob_twin": self._errors(items, logits)["prob"]}
        return Clean(*vectors.double()), columns

    def moved(
        self, items: Sequence[Item], clean: Clean
    ) -> tuple[dict[str, np.ndarray], Tensor, Columns]:
        """The arms' columns, the distractors' new vectors (I, R, W), and what needs no pass."""
        vectors, parts, start = [], [], 0
        for label, group in groupby(items, lambda item: item.probe):
            own, probe, space = list(group), self.job.probes[label], self.spaces[label]
            own_clean = Clean(*(x[start : start + len(own)] for x in clean))
            start += len(own)
            grid = replace(self.job.grid, scale=probe.scale)
            lent = self.job.lend(own) if self.job.lend else None
            rivals = rival_shifts(grid.rivals, own_clean, space, lent, probe.components)
            moves = list(grid.moves([(x.dataset, x.name) for x in own], own_clean, space, rivals))
            arms, x = _arm_columns(moves), torch.cat([m.vectors(own_clean.d) for m in moves], 1)
            decoded = _decoded(probe.decoders, own, own_clean, x, arms["swaps_subject"])
            parts.append(_geometry(moves, own_clean, space) | decoded)
            vectors.append(x.float())
        columns = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        return arms, torch.cat(vectors), columns

    def patched_pass(
        self, items: Sequence[Item], vectors: Tensor, subjects: Tensor, swaps: np.ndarray
    ) -> Tensor:
        """The scorer's logits (I, R, K). In the rows that `swaps` marks, `subjects` go in too."""
        sentences = [item.sentence for item in items]
        passes = np.arange(len(items) * len(swaps)).reshape(len(items), -1)
        edits = (
            Replace(self.site, passes, [[x.distractor] for x in sentences], vectors),
            Replace(
                self.site, passes[:, swaps], [[x.subject] for x in sentences], subjects.float()
            ),
        )
        read = Logits(passes, self._readouts(sentences)[:, None], self.job.scorer.tokens)
        ids, prompt = [x.ids for x in sentences], passes.ravel() // len(swaps)
        return self._run(Passes(ids, prompt=prompt, edits=edits, reads=[read]))[0]

    def _table(
        self, items: Sequence[Item], arms: dict[str, np.ndarray], measured: dict[str, np.ndarray]
    ) -> pa.Table:
        item, row = np.indices(measured["prob"].shape).reshape(2, -1)
        of_items = pa.Table.from_pylist([_item_columns(x) for x in items]).take(item)
        every = {name: of_items[name] for name in of_items.column_names}
        every |= {name: pa.array(x).take(row) for name, x in arms.items()}
        every |= {name: x.ravel() for name, x in measured.items()}
        return pa.table(every, schema=self.job.schema)
