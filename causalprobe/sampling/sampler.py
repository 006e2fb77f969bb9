"""One item's rows of the samples table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from causalprobe.errors import InputError
from causalprobe.interventions.geometry import distances
from causalprobe.interventions.moves import Clean, Grid
from causalprobe.models.encoder import Paused
from causalprobe.models.masked_lm import MaskedLM
from causalprobe.sampling.decoders import Decoders
from causalprobe.sampling.metrics import Scorer
from causalprobe.stimuli.items import Item
from causalprobe.subspaces.subspace import Subspace


@dataclass(frozen=True)
class Job:
    """All that sampling needs besides the model and the items; small enough to send to a worker."""

    layer: int
    grid: Grid
    space: Subspace
    decoders: Decoders
    scorer: Scorer


def clean_pass(
    model: MaskedLM, items: Sequence[Item], layer: int, *, threads: int | None = None
) -> list[tuple[Tensor, Clean]]:
    """Each item's sentence at `layer`, (T, W), and its clean vectors."""
    sentences = [m.ids for item in items for m in (item.sentence, item.twin, item.subject_twin)]
    states = {i: x for i, (x,) in model.hidden_states(sentences, [layer], threads=threads)}
    found = []
    for index, item in enumerate(items):
        hidden, twin, subject_twin = (states[3 * index + offset] for offset in range(3))
        at = item.sentence
        vectors = (
            *hidden[[at.subject, at.verb, at.distractor]],
            twin[item.twin.distractor],
            subject_twin[item.subject_twin.subject],
        )
        found.append((hidden, Clean(*(x.double() for x in vectors))))
    return found


def _repeated(texts: Sequence[str], counts: Sequence[int]) -> pa.Array:
    return pa.array(texts, pa.string()).take(np.repeat(np.arange(len(texts)), counts))


class Sampler:
    def __init__(self, model: MaskedLM, job: Job) -> None:
        self.model = model
        self.job = job
        self.space = job.space.to(model.device)
        self.read = model.reader(job.scorer.tokens)

    @torch.no_grad()
    def __call__(self, item: Item) -> pa.Table:
        """Rows come in pairs: each move as the paper runs it, then swapped."""
        job, space, at = self.job, self.space, item.sentence
        ((hidden, clean),) = clean_pass(self.model, [item], job.layer, threads=1)
        moves = list(job.grid.moves((item.dataset, item.name), clean, space))
        shift = torch.cat([m.shift for m in moves])
        swap = torch.cat([m.swap.expand_as(m.shift) for m in moves])
        vectors = torch.stack([clean.d + shift, clean.d + shift + swap], dim=1).flatten(0, 1)

        paused = Paused(torch.tensor(at.ids, device=hidden.device), hidden, job.layer, at.verb)
        other_subject = replace(paused, hidden=hidden.clone())
        other_subject.hidden[at.subject] = clean.subject_twin
        logits = torch.cat(
            [
                self.model.resume(paused, at.distractor, vectors[:-2], self.read),
                self.model.resume(other_subject, at.distractor, vectors[-2:], self.read),
            ]
        )

        measured = job.scorer(logits, item.plural, item.verb_ids)
        step = space.project(shift)
        s, v, d = space.project(torch.stack([clean.s, clean.v, clean.d]))
        of_move = {"delta": step.norm(dim=1), "delta_hidden": shift.norm(dim=1)}
        of_move |= distances(s, v, d, d + step)
        subjects = job.decoders(item, torch.stack([clean.s, clean.subject_twin]))["hidden"]
        measured |= {f"n_{name}": n for name, n in job.decoders(item, vectors).items()}
        measured["n_subject"] = torch.cat([subjects[:1].expand(len(vectors) - 2), subjects[[1, 1]]])
        measured |= {name: x.repeat_interleave(2) for name, x in of_move.items()}
        # One copy from the device, where each column's own would wait for it again.
        values = dict(
            zip(
                measured,
                torch.stack([x.double() for x in measured.values()]).cpu().numpy(),
                strict=True,
            )
        )

        n, counts = len(vectors), [2 * len(m.draw) for m in moves]
        names = _repeated([m.intervention for m in moves], counts)
        if (broken := np.isnan(values["prob"])).any():
            raise InputError(
                f"The model's output is not finite under {names[broken.argmax()].as_py()} for "
                f"{item.text!r} in {self.model.precision}."
            )
        labels = ("dataset", item.dataset), ("item", item.name), ("subject", item.subject)
        columns = {name: _repeated([text], [n]) for name, text in labels}
        columns |= {
            "distractor": _repeated([item.distractor], [n]),
            "intervention": names,
            "radius": np.concatenate([m.radius for m in moves]).repeat(2),
            "control": np.repeat([m.control for m in moves], counts),
            "swapped": np.arange(n) % 2 == 1,
            "delta": values.pop("delta"),
            "prob": values.pop("prob"),
            **{name: values.pop(name).astype(np.int8) for name in ("sd", "pmv", "evv")},
            "draw": np.concatenate([m.draw for m in moves]).repeat(2).astype(np.int16),
            "text": _repeated([item.text], [n]),
            "verb": _repeated([item.verb[item.plural]], [n]),
            "delta_hidden": values.pop("delta_hidden"),
            **{name: x.astype(np.float32) for name, x in values.items()},
        }
        return pa.table(columns)
