"""A few passes by which a fast rung is held against plain hooks, before it is trusted."""

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine.anatomy import some_tokens
from causalprobe.engine.passes import Add, Edit, Logits, Passes, ProjectOut
from causalprobe.engine.rungs import Body
from causalprobe.engine.sites import Site

TOLERANCE = 2e-4  # on the root mean square of the differences in log-probability
ROUNDINGS = 5  # or this many times the model's own rounding, where that is more
TOKENS = 64  # whose logits are compared
SHORT = 7


def check_passes(body: Body, length: int) -> Passes:
    """Two long prompts that begin alike and a short one, with edits of each kind, early and late."""
    long, other = some_tokens(body.network, 2, length).tolist()
    prompts = [long, [*long[: length // 2], *other[length // 2 : -2]], other[:SHORT]]
    last, middle = body.anatomy.layers - 1, body.anatomy.layers // 2
    width = body.network.config.get_text_config().hidden_size
    vector = torch.randn(width, generator=torch.Generator().manual_seed(0)).to(body.device)
    edits: list[Edit] = [
        Add(Site("resid", middle - 1), 0, length // 2, vector),
        ProjectOut(Site("head", middle, 0), 1, -2),
        ProjectOut(Site("neuron", last), 1, -1),
        Add(Site("resid", -1), 2, 2, vector),
        ProjectOut(Site("attn", 0), 2, 1),
        ProjectOut(Site("mlp", middle), 2, -1),
    ]
    tokens = some_tokens(body.network, TOKENS).numpy()
    return Passes(
        prompts,
        edits=[edit for edit in edits if edit.site.whole in body.anatomy.points],
        reads=[Logits(np.arange(3)[:, None], [1, -2, -1], tokens, reduce=_centred)],
    )


def _centred(logits: Tensor, _entries: np.ndarray) -> Tensor:
    return logits - logits.mean(1, keepdim=True)


def distance(a: Tensor, b: Tensor) -> float:
    """The root mean square at the position where it is largest."""
    return float((a - b).square().mean(-1).max().sqrt())
