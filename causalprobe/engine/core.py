"""`Engine.run`: every pass that any tool makes."""

import copy
import math
import threading
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from causalprobe.engine import self_check
from causalprobe.engine.anatomy import Anatomy
from causalprobe.engine.batch import CURRENT, sent
from causalprobe.engine.batching import VECTORS_PER_TOKEN, Schedule
from causalprobe.engine.devices import embeddings, input_device, is_out_of_memory
from causalprobe.engine.passes import Activations, AtSite, Gradients, Passes
from causalprobe.engine.rungs import Body, Branches, Hooks, Replay, Rung
from causalprobe.engine.sites import KINDS, Site
from causalprobe.engine.twin import HALVES, set_attention, twin
from causalprobe.errors import InputError, first_line
from causalprobe.progress import note

CPU_TOKENS = 2048  # more would only spill out of the caches
MPS_TOKENS = 2**13
GPU_TOKENS = 2**16  # more would not make the products faster
MEMORY_SHARE = 0.25  # of a GPU's free memory, for each of two threads' batches
SHORTEST_CHECK = 16
UNLIMITED = 2**17  # tokens, for a model that states no limit


def _changes_as_it_runs(module: torch.nn.Module) -> bool:
    """Offloaded weights come and go, and LongRoPE sets its rates by each prompt's length."""
    is_offloaded = any(weight.is_meta for weight in module.parameters(recurse=False))
    return is_offloaded or "longrope" in str(getattr(module, "rope_type", ""))


def _longest_prompt(network: Any) -> int:
    config = network.config.get_text_config()
    positions = getattr(config, "max_position_embeddings", None) or UNLIMITED
    # RoBERTa's positions start after its padding index.
    padding = getattr(getattr(network.base_model, "embeddings", None), "padding_idx", None)
    return int(positions - (0 if padding is None else padding + 1))


class Engine:
    """It runs on twins of `network`, which it never changes. Threads may share it."""

    def __init__(
        self,
        network: Any,
        *,
        causal: bool,
        name: str = "the model",
        batch_tokens: int | None = None,
        only_hooks: bool = False,
    ) -> None:
        network = twin(network)  # as it is now, whatever its user does to its modules later
        self.name, self.causal, self.config = name, causal, network.config.get_text_config()
        # The default leaves a cap on the scores out, and flash attention and its kin take no float32.
        is_capped = getattr(self.config, "attn_logit_softcapping", None)
        if is_capped or network.config._attn_implementation not in ("eager", "sdpa"):
            set_attention(network, "eager")
        self.device, self._dtype = input_device(network), embeddings(network).dtype
        self.max_tokens = _longest_prompt(network)
        self.chosen_tokens = batch_tokens  # by the user
        self.batch_tokens = batch_tokens or self._tokens_that_fit()
        self.runs_alone = any(map(_changes_as_it_runs, network.modules()))
        self.faults: list[str] = []  # why each faster rung was passed over
        anatomy = Anatomy(network, self.device)
        self._body = Body(network, anatomy, self.device, causal, self._dtype in HALVES)
        self._running = threading.Lock() if self.runs_alone else nullcontext()
        self._checking = threading.Lock()
        self._widths: dict[Site, int] = {}  # as they are asked for
        self._rung: Rung | None = Hooks(self._body) if only_hooks else None
        self._checked = self.max_tokens if only_hooks else 0  # the length up to which `_rung` holds

    def in_batches_of(self, tokens: int) -> "Engine":
        engine = copy.copy(self)
        engine.chosen_tokens = engine.batch_tokens = tokens
        return engine

    def _tokens_that_fit(self) -> int:
        if self.device.type != "cuda":
            return MPS_TOKENS if self.device.type == "mps" else CPU_TOKENS
        free, _ = torch.cuda.mem_get_info(self.device)
        each = 4 * VECTORS_PER_TOKEN * self.config.hidden_size
        # A power of two, so that a resumed run is cut into the same batches and rounds alike.
        return min(GPU_TOKENS, 2 ** int(MEMORY_SHARE * free / each).bit_length() // 2) or 1

    def layer(self, number: int) -> Site:
        """The site of `hidden_states[number]`. A causal model's last is after its final norm."""
        is_final = self.causal and number == self._body.anatomy.layers
        return Site("final" if is_final else "resid", number - 1)

    def require(self, site: Site) -> None:
        """Refuse a site that this model lacks."""
        anatomy = self._body.anatomy
        if not -(site.kind == "resid") <= site.block < anatomy.layers:
            raise InputError(
                f"{self.name} has no {site}: its blocks are 0 to {anatomy.layers - 1}."
            )
        if site.unit is not None and site.unit >= (count := self.units(site)):
            raise InputError(
                f"{self.name} has no {site}: that block's count from 0 to {count - 1}."
            )
        if site.kind in ("q", "k", "v"):
            is_known = self._rung_for(self._checked).is_opened
        else:
            is_known = site.whole in (*anatomy.points, self._body.final) or site.kind == "pattern"
        if not is_known:
            raise self._unreachable(site)

    def units(self, site: Site) -> int:
        """How many heads or neurons its block has; 1 for a site that has no parts."""
        if site.kind in ("resid", "attn", "mlp", "final"):
            return 1
        if site.kind != "neuron":
            return int(self.config.num_attention_heads)
        return self.width(site.whole)

    def width(self, site: Site) -> int:
        if site not in self._widths:
            self._widths[site] = len(self.run(Passes([[0]], reads=[Activations(site, 0, 0)]))[0])
        return self._widths[site]

    def _unreachable(self, site: Site) -> InputError:
        return InputError(f"{self.name} has no known module that holds {KINDS[site.kind]}, {site}.")

    def rung(self, length: int) -> str:
        """The name of the rung that runs prompts of up to `length` tokens."""
        return self._rung_for(int(length)).name

    def _rung_for(self, length: int) -> Rung:
        if length > self.max_tokens:
            raise InputError(
                f"A prompt has {length:,} tokens, and {self.name} takes at most {self.max_tokens:,}."
            )
        with self._checking:
            if self._rung is None or length > self._checked:
                # Rounded up a little, so that ever longer prompts set off few checks.
                step = max(SHORTEST_CHECK, 2 ** length.bit_length() // 8)
                length = min(step * max(1, math.ceil(length / step)), self.max_tokens)
                self._rung, self._checked = self._best_rung(length), length
            return self._rung

    def _reference(self, passes: Passes) -> tuple[Hooks, Tensor]:
        hooks = Hooks(self._body)
        try:
            return hooks, self._run(passes, hooks)[0]
        except RuntimeError:
            if not self._body.is_widened:
                raise
        self._body = replace(self._body, is_widened=False)  # some modules cannot mix precisions
        return self._reference(passes)

    def _rounding(self, passes: Passes, expected: Tensor) -> float:
        """A change in the embeddings' last bits makes every later rounding fall anew."""
        hooks, factor = Hooks(self._body), 1 + max(torch.finfo(self._dtype).eps, 2**-21)
        hooks.network.get_input_embeddings().register_forward_hook(lambda _m, _i, x: x * factor)
        return self_check.distance(self._run(passes, hooks)[0], expected)

    def _best_rung(self, length: int) -> Rung:
        passes = self_check.check_passes(self._body, length)
        hooks, expected = self._reference(passes)
        rung: Rung = hooks
        self.faults = []
        for build in (partial(Branches, length=length), Replay):
            try:
                faster = build(self._body)
                error = self_check.distance(self._run(passes, faster)[0], expected)
            except Exception as cause:  # each architecture raises its own
                self.faults.append(first_line(cause))
                continue
            if error <= self_check.TOLERANCE or (
                error <= self_check.ROUNDINGS * self._rounding(passes, expected)
            ):
                rung = faster
                break
            self.faults.append(f"it is off by {error:.2g} at {length} tokens")
        if self.faults and rung.name != getattr(self._rung, "name", None):
            note(f"{self.name} runs on the slower {rung.name} rung.")
        return rung

    @cached_property
    def _eager_hooks(self) -> Hooks:
        return Hooks(self._body, eager=True)

    def run(self, passes: Passes) -> list[Tensor]:
        """What each of `passes.reads` asks for, in float32 on the engine's device.

        If an edit's values or subspace require a gradient, the results carry one.
        """
        rung = self._rung_for(max(map(len, passes.prompts), default=0))
        for x in (*passes.edits, *passes.reads):
            if isinstance(x, AtSite):
                last = x.site.unit if x.units is None else int(np.asarray(x.units).max(initial=0))
                self.require(replace(x.site, unit=last))
                if x.site.kind == "pattern" and not isinstance(x, Activations):
                    raise ValueError("Attention weights can only be read.")
                if x.site.kind == "pattern" and not rung.is_opened:
                    rung = self._eager_hooks
        has_slopes = any(isinstance(read, Gradients) for read in passes.reads)
        with torch.set_grad_enabled(has_slopes or torch.is_grad_enabled()):
            return self._run(passes, rung)

    def _run(self, passes: Passes, rung: Rung) -> list[Tensor]:
        schedule = Schedule(passes, self._body, whole=not isinstance(rung, Branches))
        results: dict[Any, Tensor] = {}
        start = 0
        while start < len(schedule.prompt):
            turns = schedule.next_batch(start, self.batch_tokens)
            try:
                self._run_batch(schedule, turns, rung, results)
                start = turns.stop
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(turns) == 1:
                    raise InputError(
                        f"{self.name} runs out of memory on {self.device} with a single prompt of "
                        f"{schedule.lengths[schedule.prompt[start]]:,} tokens."
                    ) from error
                self.batch_tokens = max(1, schedule.cost(turns) // 2)
        nothing = torch.empty(0, 0, device=self.device)
        flat = [results.get(x.of, nothing) for x in schedule.reads]
        return [
            x.view(read.shape + x.shape[1:]) for x, read in zip(flat, schedule.reads, strict=True)
        ]

    def _run_batch(self, schedule: Schedule, turns: range, rung: Rung, results: dict) -> None:
        batch = schedule.batch(turns)
        if batch.reads:
            before = CURRENT.set(batch)
            try:
                with self._running:
                    rung(batch)
            finally:
                CURRENT.reset(before)
            for site in batch.waiting:  # an edit that is not made must never pass for a null effect
                if site.layer <= batch.depth:
                    raise self._unreachable(site)
            batch.read_gradients()
        for entries, x in batch.results.items():
            x = x.to(self.device)
            if entries.site.kind == "pattern":
                x = x.unflatten(1, (batch.heads, -1)) if entries.units is None else x
                x = functional.pad(x, (0, int(schedule.lengths.max()) - x.shape[-1]))
            if entries.of not in results:
                results[entries.of] = x.new_zeros(math.prod(entries.shape), *x.shape[1:])
            results[entries.of][sent(entries.index, x)] = x
