"""Three ways to run a batch on a model's own modules. Each saves more than the one before it."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from causalprobe.engine.anatomy import Anatomy, Point, main, some_tokens
from causalprobe.engine.attention import UNMASKED, Attend, Gathered, Output, open_attention
from causalprobe.engine.batch import CURRENT, Batch, Stage, sent
from causalprobe.engine.grid import Grid
from causalprobe.engine.matrices import float32_logits
from causalprobe.engine.sites import Site
from causalprobe.engine.twin import is_plain, quicken, set_attention, twin, widen

Call = tuple[tuple, dict[str, Any]]  # what a block is given beside the stream


@dataclass(frozen=True)
class Body:
    """What the rungs are built from."""

    network: Any
    anatomy: Anatomy
    device: torch.device  # of the embeddings
    causal: bool
    is_widened: bool  # whether the stream is float32 although the weights are halves

    @property
    def final(self) -> Site:
        return Site("final", self.anatomy.layers - 1)


class _Enough(Exception):
    """Ends a forward pass that has given all that is wanted of it."""


def _hook(network: nn.Module, site: Site, point: Point) -> None:
    def visit(given: Any) -> Any:
        batch = CURRENT.get()
        if site not in batch.waiting:
            return None
        batch.calls[site] += 1
        if batch.calls[site] < point.call:
            return None
        x = main(given)
        x = batch.visit(site, x.mT).mT if point.transposed else batch.visit(site, x)
        return x if isinstance(given, Tensor) else (x, *given[1:])

    module = network.get_submodule(point.module)
    if point.is_input:
        module.register_forward_pre_hook(lambda _module, inputs: visit(inputs))
    else:
        module.register_forward_hook(lambda _module, _inputs, output: visit(output))


def _hook_output_matrix(network: Any, final: Site, *, narrow: bool) -> None:
    """It is given only the rows that are read, and with `narrow` gives only the tokens that are."""

    def choose_rows(_module: Any, inputs: tuple) -> tuple:
        batch = CURRENT.get()
        return (batch.where_read(batch.visit(final, inputs[0])), *inputs[1:])

    def multiply(features: Tensor) -> Tensor:
        batch, weight, bias = CURRENT.get(), matrix.weight, matrix.bias
        if narrow and batch.tokens is not None:
            tokens, batch.is_narrowed = sent(batch.tokens, weight), True
            weight, bias = weight[tokens], None if bias is None else bias[tokens]
        return float32_logits(features, weight, bias)

    if (matrix := network.get_output_embeddings()) is not None:
        matrix.register_forward_pre_hook(choose_rows)
        if is_plain(matrix, nn.Linear):
            matrix.forward = multiply


class Hooks:
    """The whole model on whole prompts of one length."""

    name = "hooks"
    is_opened = False

    def __init__(self, body: Body, *, eager: bool = False) -> None:
        """Only `eager` attention gives its weights."""
        self.body, self.eager, self.network = body, eager, twin(body.network)
        if eager:
            set_attention(self.network, "eager")
        if body.is_widened:
            widen(self.network, products=True)
        for site, point in body.anatomy.points.items():
            _hook(self.network, site, point)
        _hook_output_matrix(self.network, body.final, narrow=False)

    def __call__(self, batch: Batch) -> None:
        ids = sent(batch.ids[batch.prompt], self.body.device)
        output = self.network(input_ids=ids, **({"output_attentions": True} if self.eager else {}))
        for block, weights in enumerate(output.get("attentions") or ()):
            square = (len(ids), batch.heads, ids.shape[1], ids.shape[1])
            if weights.shape != square:  # such as Longformer's, which are by distance
                weights = weights.new_full(square, torch.nan)
            batch.visit(Site("pattern", block), weights.transpose(1, 2).flatten(2))
        batch.read_logits(output.logits)


# What stands in for a shell's blocks on this thread: from the stream and the rest, to the stream.
_STAND_IN: ContextVar[Callable[[Tensor, Call], Tensor]] = ContextVar("stand-in")


class Shell:
    """The model with its blocks hollowed out: what comes before, between and after them."""

    def __init__(self, body: Body, attention: str | None) -> None:
        self.network, self.extras = twin(body.network), body.anatomy.extras
        self._one_token = some_tokens(body.network, 1, 1).to(body.device)
        if attention is not None:
            set_attention(self.network, attention)
        if body.is_widened:
            widen(self.network, products=True)
        _hook_output_matrix(self.network, body.final, narrow=True)
        quicken(self.network)
        for block in self.network.get_submodule(body.anatomy.blocks):
            block.forward = self._hollow
            block._forward_hooks.clear()  # a user's own hooks run with the real block
            block._forward_pre_hooks.clear()

    def _hollow(self, *inputs: Any, **named: Any) -> Any:
        x = _STAND_IN.get()(
            inputs[0] if inputs else named.pop("hidden_states"), (inputs[1:], named)
        )
        return x if self.extras is None else (x, *self.extras)

    def _run(self, ids: Tensor, stand_in: Callable[[Tensor, Call], Tensor]) -> Any:
        context = copy_context()
        context.run(_STAND_IN.set, stand_in)
        return context.run(self.network, input_ids=ids)

    def given(self, ids: Tensor, blocks: int) -> list[tuple[Tensor, Call]]:
        """What each of the first so many blocks is given."""
        seen = []

        def watch(x: Tensor, call: Call) -> Tensor:
            seen.append((x, call))
            if len(seen) == blocks:
                raise _Enough
            return x

        with suppress(_Enough):
            self._run(ids, watch)
        return seen

    def embed(self, ids: Tensor) -> Tensor:
        return self.given(ids, 1)[0][0].flatten(0, 1)

    def logits(self, x: Tensor) -> Tensor:
        """From the last block's output, (N, W)."""
        stream = x[:, None]
        return self._run(self._one_token, lambda *_: stream).logits


class Replay:
    """Prompts go up the blocks once, and each pass joins them, whole, at its lowest edit."""

    name = "replay"
    whole = True

    def __init__(self, body: Body) -> None:
        self.body, network = body, twin(body.network)
        self.blocks = network.get_submodule(body.anatomy.blocks)
        self.is_opened = open_attention(network, self.blocks, causal=body.causal)
        if body.is_widened:
            widen(network, products=not self.is_opened)
        quicken(self.blocks)
        for site, point in body.anatomy.points.items():
            if site.is_inside:
                _hook(network, site, point)
        self._shell = Shell(body, UNMASKED if self.is_opened else None)
        self._masking_shell = Shell(body, network.config._attn_implementation)
        self._calls = lru_cache(maxsize=32)(self._record)

    @torch.no_grad()
    def _record(self, count: int, length: int) -> list[Call]:
        ids = sent(some_tokens(self.body.network, count, length).numpy(), self.body.device)
        return [call for _, call in self._masking_shell.given(ids, len(self.blocks))]

    def _runner(self, grid: Grid, stage: Stage) -> Callable[[int, Tensor], Tensor]:
        """A function that takes the stage's rows (N, W) through a block."""
        shape = int(stage.present.any(1).sum()), stage.present.shape[1]

        def run(block: int, x: Tensor) -> Tensor:
            inputs, named = self._calls(*shape)[block]
            return main(self.blocks[block](x.unflatten(0, shape), *inputs, **named)).flatten(0, 1)

        return run

    def _last_block(
        self, grid: Grid, before: Stage, stage: Stage, x: Tensor
    ) -> tuple[Stage, Tensor]:
        return stage, self._runner(grid, stage)(grid.depth - 1, x)

    def _clean_start(self, grid: Grid) -> tuple[Stage, Tensor]:
        """The rows below every edit and read. A prompt's passes may fill batch after batch."""
        batch = grid.batch
        ids = sent(batch.ids, self.body.device)
        if batch.is_given_whole or not grid.start:
            return grid.embedded(), self._shell.embed(ids)
        stage = grid.stage(0, grid.present(0))
        key = (
            grid.start,
            batch.ids.shape,
            batch.ids.tobytes(),
            stage.present[: grid.prompts].tobytes(),
        )
        if key not in batch.memo:
            x, run = self._shell.embed(ids), self._runner(grid, stage)
            x = x.index_select(0, sent(grid.parent[stage.present], x))
            for block in range(grid.start):
                x = run(block, x)
            batch.memo.clear()
            batch.memo[key] = x
        return stage, batch.memo[key]

    def __call__(self, batch: Batch) -> None:
        grid = Grid(batch, causal=self.body.causal, whole=self.whole)
        (stage, x), run = self._clean_start(grid), None
        for block in range(grid.start, grid.depth + 1):
            before, present = stage, grid.present(block)
            if block in (grid.start, grid.depth) or (present != stage.present).any():
                stage, run = grid.stage(block, present), None
                x = x.index_select(0, sent(before.held[present], x))
            batch.stage = stage
            x = batch.visit(Site("resid", block - 1), x)
            if block < grid.depth - 1:
                batch.repeats = None if run or self.whole else grid.repeats(block, before, present)
                run = run or self._runner(grid, stage)
                x, batch.repeats = run(block, x), None
            elif block < grid.depth:
                stage, x = self._last_block(grid, before, stage, x)
        if batch.logits or self.body.final in batch.waiting:
            batch.read_logits(self._shell.logits(x))


def _once_each(multiply: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Equal rows get their query, key and value once."""
    repeats = CURRENT.get().repeats
    if repeats is None or x.shape[:2] != (1, len(repeats[1])):
        return multiply(x)
    distinct, index = repeats
    return multiply(x.index_select(1, sent(distinct, x))).index_select(1, sent(index, x))


class Branches(Replay):
    """As replay, but token by token: a pass runs only the tokens that its edits can reach.

    A block gets all its rows as one long prompt, which attention takes apart again.
    """

    name = "branches"
    whole = False

    def __init__(self, body: Body, length: int) -> None:
        """No prompt may be longer than `length`."""
        super().__init__(body)
        if not self.is_opened:
            raise NotImplementedError("its attention cannot be opened")
        self.length = length
        for module in self.blocks.modules():
            if isinstance(module, nn.Linear | Conv1D):
                vars(module)["forward"] = partial(_once_each, module.forward)

    def _caller(self, present: np.ndarray) -> Callable[[int, Tensor], Tensor]:
        """Whatever a block is given for each position, such as its rotation, goes by row."""
        positions = np.nonzero(present)[1]
        by_row: dict[int, Tensor] = {}

        def spread(x: Any) -> Any:
            if isinstance(x, tuple):
                return tuple(map(spread, x))
            axis = 0 if getattr(x, "ndim", 0) == 1 else 1
            if not isinstance(x, Tensor) or not 0 < x.ndim < 4 or x.shape[axis] != self.length:
                return x
            if id(x) not in by_row:
                by_row[id(x)] = x.index_select(axis, sent(positions, x))
            return by_row[id(x)]

        def call(block: int, x: Tensor) -> Tensor:
            inputs, named = self._calls(1, self.length)[block]
            named = {name: spread(value) for name, value in named.items()}
            return main(self.blocks[block](x[None], *spread(inputs), **named))[0]

        return call

    def _gathered(self, grid: Grid, keys: Stage, queries: Stage) -> Gathered:
        return Gathered(keys, queries, grid.lengths, self.body.causal, self.body.device)

    def _runner(self, grid: Grid, stage: Stage) -> Callable[[int, Tensor], Tensor]:
        grid.batch.attend = self._gathered(grid, stage, stage)
        return self._caller(stage.present)

    def _last_block(
        self, grid: Grid, before: Stage, stage: Stage, x: Tensor
    ) -> tuple[Stage, Tensor]:
        """Rows that nothing reads stop once they have given their keys and values."""
        batch, block, finishing = grid.batch, grid.depth - 1, grid.finishing()
        stopping = stage.present & ~finishing
        if not stopping.any():
            return super()._last_block(grid, before, stage, x)
        given: list[Tensor] = []

        def stop(_own: Attend, _q: Tensor, k: Tensor, v: Tensor, _mask: Tensor | None) -> Output:
            given.extend((k, v))
            raise _Enough

        waiting, batch.waiting, batch.attend = batch.waiting, {}, stop
        batch.repeats = grid.repeats(block, before, stopping)
        with suppress(_Enough):
            self._caller(stopping)(block, x.index_select(0, sent(stage.own[stopping], x)))
        order = np.argsort(finishing[stage.present], kind="stable").argsort()
        keys, queries = grid.stage(block, stage.present, order), grid.stage(block, finishing)
        gathered = self._gathered(grid, keys, queries)

        def finish(own: Attend, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Output:
            k, v = (
                torch.cat([a.transpose(1, 2), b.transpose(1, 2)], dim=1).transpose(1, 2)
                for a, b in zip(given, (k, v), strict=True)
            )
            return gathered(own, q, k, v, mask)

        batch.waiting, batch.attend, batch.stage = waiting, finish, queries
        x = x.index_select(0, sent(stage.own[finishing], x))
        return queries, self._caller(finishing)(block, x)


Rung = Hooks | Replay
