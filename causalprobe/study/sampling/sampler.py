"""One item's rows of the samples table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.patch import Paused
from causalprobe.errors import InputError
from causalprobe.prompts.agreement.metrics import Scorer
from causalprobe.study.arms.geometry import distances
from causalprobe.study.arms.moves import Clean, Grid, Moves
from causalprobe.study.items import EncodedSentence, Item
from causalprobe.study.sampling.decoders import Decoders
from causalprobe.study.sampling.mass import mass
from causalprobe.subspaces.subspace import Subspace


@dataclass(frozen=True)
class Calibrated:
    """A probe's subspace, with what the run's clean nouns say about it."""

    space: Subspace
    scale: float  # what one unit of radius is, as a squared distance in the subspace
    decoders: Decoders


@dataclass(frozen=True)
class Job:
    """All that sampling needs besides the model and the items; small enough to send to a worker."""

    layer: int
    grid: Grid
    probes: dict[str, Calibrated]  # by label
    scorer: Scorer
    schema: pa.Schema  # the columns to write

    def sampler(self, model: LanguageModel) -> "Sampler":
        return Sampler(model, self)


def _versions(item: Item) -> tuple[EncodedSentence, EncodedSentence, EncodedSentence]:
    return item.sentence, item.twin, item.subject_twin


def _clean(
    model: LanguageModel, item: Item, hidden: Tensor, twin: Tensor, subject_twin: Tensor
) -> Clean:
    """From the (T, W) states of the item's three sentences."""
    at = item.sentence
    vectors = (
        *hidden[[at.subject, model.reads_at(at.verb), at.distractor]],
        twin[item.twin.distractor],
        subject_twin[item.subject_twin.subject],
    )
    return Clean(*(x.double() for x in vectors))


def _states(
    model: LanguageModel, items: Sequence[Item], layer: int, threads: int | None
) -> list[list[Tensor]]:
    """For each item, its three sentences at `layer`."""
    sentences = [version.ids for item in items for version in _versions(item)]
    states = {i: x for i, (x,) in model.hidden_states(sentences, [layer], threads=threads)}
    return [[states[3 * index + offset] for offset in range(3)] for index in range(len(items))]


def clean_pass(
    model: LanguageModel, items: Sequence[Item], layer: int, *, threads: int | None = None
) -> list[tuple[Tensor, Clean]]:
    """Each item's sentence at `layer`, (T, W), and its clean vectors."""
    by_item = zip(items, _states(model, items, layer, threads), strict=True)
    return [(states[0], _clean(model, item, *states)) for item, states in by_item]


def _arm_columns(moves: Sequence[Moves]) -> dict[str, np.ndarray]:
    counts = [2 * len(m.draw) for m in moves]
    return {
        "intervention": np.repeat([m.intervention for m in moves], counts),
        "control": np.repeat([m.control for m in moves], counts),
        "radius": np.concatenate([m.radius for m in moves]).repeat(2),
        "draw": np.concatenate([m.draw for m in moves]).repeat(2),
        "swapped": np.tile([False, True], sum(counts) // 2),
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


def _geometry(moves: Sequence[Moves], clean: Clean, space: Subspace) -> dict[str, Tensor]:
    """Each move's length and distances, which its swapped row shares."""
    shift = torch.cat([m.shift for m in moves])
    step = space.project(shift)
    s, v, d = space.project(torch.stack([clean.s, clean.v, clean.d]))
    lengths = {"delta": step.norm(dim=1), "delta_hidden": shift.norm(dim=1)}
    return {
        name: x.repeat_interleave(2) for name, x in (lengths | distances(s, v, d, d + step)).items()
    }


def _decoded(
    decoders: Decoders, item: Item, clean: Clean, vectors: Tensor, swaps_subject: Tensor
) -> dict[str, Tensor]:
    distractor = {f"n_{name}": n for name, n in decoders(item, vectors).items()}
    own, swapped = decoders(item, torch.stack([clean.s, clean.subject_twin]))["hidden"]
    return distractor | {"n_subject": torch.where(swaps_subject, swapped, own)}


def _to_host(columns: dict[str, Tensor]) -> dict[str, np.ndarray]:
    """One copy from the device, where each column's own would wait for it again."""
    block = torch.stack([x.double() for x in columns.values()]).cpu().numpy()
    return dict(zip(columns, block, strict=True))


class Sampler:
    def __init__(self, model: LanguageModel, job: Job) -> None:
        self.model = model
        self.job = job
        self.spaces = {label: probe.space.to(model.device) for label, probe in job.probes.items()}
        self.read = model.reader(job.scorer.tokens)
        self.read_all = model.reader(model.vocabulary)

    @torch.no_grad()
    def __call__(self, item: Item) -> pa.Table:
        """Rows come in pairs: each move as the paper runs it, then swapped."""
        (states,) = _states(self.model, [item], self.job.layer, threads=1)
        clean = _clean(self.model, item, *states)
        paused, twin = self._pause(item.sentence, states[0]), self._pause(item.twin, states[1])
        moves = self.moves(item, clean)
        vectors = torch.cat([m.vectors(clean.d) for m in moves])
        swaps_subject = torch.tensor(
            np.repeat([m.swaps_subject for m in moves], [2 * len(m.draw) for m in moves]),
            device=vectors.device,
        )
        logits = self._resume(item, paused, clean, vectors, swaps_subject)
        measured = {
            **self.job.scorer(logits, item.plural, item.verb_ids),
            **_geometry(moves, clean, self.spaces[item.probe]),
            **_decoded(self.job.probes[item.probe].decoders, item, clean, vectors, swaps_subject),
            "mass": self._clean_mass(item, paused, clean).expand(len(vectors)),
            "prob_twin": self._twin_error(item, twin, clean).expand(len(vectors)),
        }
        columns = _arm_columns(moves) | _to_host(measured)
        self._refuse_broken(item, columns)
        return self._table(item, columns, len(vectors))

    def moves(self, item: Item, clean: Clean) -> list[Moves]:
        grid = replace(self.job.grid, scale=self.job.probes[item.probe].scale)
        return list(grid.moves((item.dataset, item.name), clean, self.spaces[item.probe]))

    def _pause(self, sentence: EncodedSentence, hidden: Tensor) -> Paused:
        ids = torch.tensor(sentence.ids, device=hidden.device)
        return Paused(ids, hidden, self.job.layer, sentence.verb)

    def _resume(
        self, item: Item, paused: Paused, clean: Clean, vectors: Tensor, swaps_subject: Tensor
    ) -> Tensor:
        """The scorer's logits with each of `vectors` as the distractor's."""
        at = item.sentence
        other_subject = replace(paused, hidden=paused.hidden.clone())
        other_subject.hidden[at.subject] = clean.subject_twin
        logits = torch.empty(len(vectors), len(self.job.scorer.tokens), device=vectors.device)
        for sentence, rows in ((paused, ~swaps_subject), (other_subject, swaps_subject)):
            logits[rows] = self.model.resume(sentence, at.distractor, vectors[rows], self.read)
        return logits

    def _clean_mass(self, item: Item, paused: Paused, clean: Clean) -> Tensor:
        """Once an item, since it needs the whole vocabulary's logits."""
        logits = self.model.resume(paused, item.sentence.distractor, clean.d[None], self.read_all)
        return mass(logits, self.job.scorer.verbs)

    def _twin_error(self, item: Item, twin: Paused, clean: Clean) -> Tensor:
        """`prob` with the distractor's word itself in the other number."""
        logits = self.model.resume(twin, item.twin.distractor, clean.twin[None], self.read)
        return self.job.scorer(logits, item.plural, item.verb_ids)["prob"]

    def _refuse_broken(self, item: Item, columns: dict[str, np.ndarray]) -> None:
        if (broken := np.isnan(columns["prob"])).any():
            raise InputError(
                f"The model's output is not finite under {columns['intervention'][broken.argmax()]} "
                f"for {item.text!r} in {self.model.precision}."
            )

    def _table(self, item: Item, columns: dict[str, np.ndarray], rows: int) -> pa.Table:
        labels = {name: pa.repeat(text, rows) for name, text in _item_columns(item).items()}
        every, schema = labels | columns, self.job.schema
        return pa.table({name: every[name] for name in schema.names}).cast(schema)
