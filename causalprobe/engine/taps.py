"""The inside of a block, reached by hooks on the model as transformers runs it. Gradients flow.

A head's output is what attention's last matrix is given, and a neuron what the MLP's last is.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from causalprobe.engine.edits import Edit, Prompt, Trace
from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError, first_line

Change = Callable[[Tensor], Tensor]  # (n, T, D) -> (n, T, D)
# What the families call each sublayer's last matrix.
_ATTENTION = (
    *("attention.output.dense", "attention.out_lin", "attention.dense", "self_attention.dense"),
    *("attn.Wo", "attn.c_proj", "attn.out_proj", "attn.attention.out_proj"),
    *("self_attn.o_proj", "self_attn.out_proj", "self_attn.dense"),
)
_MLP = (
    *("output.dense", "ffn.lin2", "fc2", "mlp.fc2", "mlp.fc_out"),
    *("mlp.Wo", "mlp.c_proj", "mlp.dense_4h_to_h", "mlp.down_proj"),
)
_MATRICES = {"attention": _ATTENTION, "heads": _ATTENTION, "mlp": _MLP, "neurons": _MLP}
_INPUTS = ("heads", "neurons")


def _main(output: Any) -> Tensor:
    return output[0] if isinstance(output, tuple | list) else output


class Taps:
    """It hooks a copy of the modules, which shares their weights, so each thread can have its own."""

    def __init__(self, model: LanguageModel, component: str) -> None:
        self.model, self.component = model, component
        network = model.encoder.model
        weights = chain(network.parameters(), network.buffers())
        self.network = copy.deepcopy(network, {id(x): x for x in weights})
        try:
            self.network.set_attn_implementation("eager")  # the only one that gives its weights
            self.network.config.use_cache = False
            self.blocks = self._blocks()
            self._extras = self._block_extras()
        except Exception as error:  # each architecture raises its own
            raise self.unsupported(first_line(error)) from error

    def unsupported(self, cause: str) -> InputError:
        return InputError(
            f"The blocks of {self.model.name} cannot be taken apart ({cause}), so only its residual "
            "stream can be patched, and without das."
        )

    def _blocks(self) -> torch.nn.ModuleList:
        for module in self.network.base_model.modules():
            if isinstance(module, torch.nn.ModuleList) and len(module) == self.model.layers:
                return module
        raise LookupError("it has no list of one block for each layer")

    def _block_extras(self) -> tuple | None:
        """What a block returns beside the stream, for a skipped one to return too."""
        outputs = []
        with self.blocks[0].register_forward_hook(lambda _m, _i, output: outputs.append(output)):
            self._run([Prompt((0, 0), 0, (0, 0))], head=False)
        return None if isinstance(outputs[0], Tensor) else (None,) * (len(outputs[0]) - 1)

    def _tap(self, layer: int, count: int, change: Change) -> Any:
        """A hook that passes the component, for `count` sentences, through `change`."""
        modules = dict(self.blocks[layer - 1].named_modules())
        matrix = next((modules[x] for x in _MATRICES[self.component] if x in modules), None)
        if matrix is None:
            raise self.unsupported(f"block {layer} has no known module for its {self.component}")

        def changed(x: Tensor) -> Tensor:  # some families flatten the batch
            return change(x.reshape(count, -1, x.shape[-1])).reshape(x.shape)

        if self.component in _INPUTS:
            return matrix.register_forward_pre_hook(lambda _m, inputs: changed(inputs[0]))
        return matrix.register_forward_hook(lambda _m, _inputs, output: changed(output))

    @contextmanager
    def _only(self, blocks: range, stream: Tensor) -> Iterator[None]:
        """Run only `blocks`, counted from 0, with `stream` (n, T, W) as their input."""

        def skip(*inputs: Any, **named: Any) -> Any:
            x = stream if not blocks else inputs[0] if inputs else named["hidden_states"]
            return x if self._extras is None else (x, *self._extras)

        def begin(_module: Any, inputs: tuple, named: dict) -> tuple[tuple, dict]:
            return (
                ((stream, *inputs[1:]), named)
                if inputs
                else ((), named | {"hidden_states": stream})
            )

        with ExitStack() as undo:
            for index, block in enumerate(self.blocks):
                if index not in blocks:
                    block.forward = skip
                    undo.callback(delattr, block, "forward")
                elif index == blocks.start:
                    undo.enter_context(block.register_forward_pre_hook(begin, with_kwargs=True))
            yield

    def _run(self, prompts: Sequence[Prompt], *, head: bool, **options: Any) -> Any:
        rows = [torch.tensor(prompt.ids, device=self.model.device) for prompt in prompts]
        return (self.network if head else self.network.base_model)(
            input_ids=pad_sequence(rows, batch_first=True),
            attention_mask=pad_sequence([torch.ones_like(x) for x in rows], batch_first=True),
            **options,
        )

    def _log_odds(self, prompts: Sequence[Prompt], features: Tensor | None = None) -> Tensor:
        """`features` (n, T, W), if given, are what the output matrix reads."""
        rows, readouts = range(len(prompts)), [prompt.readout for prompt in prompts]

        def at_readouts(_module: Any, inputs: tuple) -> Tensor:
            return (inputs[0] if features is None else features)[rows, readouts][:, None]

        with self.network.get_output_embeddings().register_forward_pre_hook(at_readouts):
            logits = self._run(prompts, head=True).logits[:, 0].float()
        first, second = zip(*(prompt.answers for prompt in prompts), strict=True)
        return logits[rows, second] - logits[rows, first]

    def _stream(self, sentences: Sequence[Tensor]) -> Tensor:
        return pad_sequence(list(sentences), batch_first=True).to(self.network.dtype)

    @contextmanager
    def _edited(self, edits: Sequence[Edit], last: int) -> Iterator[None]:
        """Run from the block that holds the edits, which share a layer, to layer `last`."""
        layer = edits[0].layer

        def change(x: Tensor) -> Tensor:
            return torch.stack([edit.applied_to(own) for edit, own in zip(edits, x, strict=True)])

        stream = self._stream([edit.trace.hidden[layer - 1] for edit in edits])
        with self._only(range(layer - 1, last), stream), self._tap(layer, len(edits), change):
            yield

    def block_outputs(self, edits: Sequence[Edit]) -> Tensor:
        """(n, T, W), padded. Only the edited positions differ from the clean pass's."""
        layer, outputs = edits[0].layer, []
        block = self.blocks[layer - 1]
        with (
            self._edited(edits, layer),
            block.register_forward_hook(lambda _m, _i, output: outputs.append(_main(output))),
        ):
            self._run([edit.trace.prompt for edit in edits], head=False)
        return outputs[0].float()

    def log_odds(self, edits: Sequence[Edit]) -> Tensor:
        """(n,), for edits that share a layer."""
        prompts, layer, last = [e.trace.prompt for e in edits], edits[0].layer, self.model.layers
        if self.component != "residual":
            with self._edited(edits, last):
                return self._log_odds(prompts)
        stream = self._stream([edit.stream for edit in edits])
        is_normed = layer == last and self.model.causal
        with self._only(range(layer, last), stream):
            return self._log_odds(prompts, stream if is_normed else None)

    @contextmanager
    def _watched(self, layers: Sequence[int], count: int) -> Iterator[dict[int, Tensor]]:
        seen: dict[int, Tensor] = {}

        def watch(layer: int, x: Tensor) -> Tensor:
            seen[layer] = x.clone().requires_grad_(torch.is_grad_enabled())
            return seen[layer].clone()  # some blocks add to it in place

        with ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(self._tap(layer, count, partial(watch, layer)))
            yield seen

    def activations(
        self, prompts: Sequence[Prompt], layers: Sequence[int]
    ) -> list[dict[int, Tensor]]:
        """Each sentence's (T, D) by layer."""
        with self._watched(layers, len(prompts)) as seen:
            self._run(prompts, head=False)
        return _by_sentence(prompts, seen)

    def gradients(
        self, prompts: Sequence[Prompt], layers: Sequence[int]
    ) -> list[dict[int, Tensor]]:
        """As `activations`, for the log-odds' gradient with respect to them."""
        with torch.enable_grad(), self._watched(layers, len(prompts)) as seen:
            slopes = torch.autograd.grad(self._log_odds(prompts).sum(), list(seen.values()))
        return _by_sentence(prompts, dict(zip(seen, slopes, strict=True)))

    def attention(self, prompts: Sequence[Prompt]) -> list[Tensor]:
        """Each sentence's weights from its readout, (blocks, heads, T)."""
        weights = self._run(prompts, head=False, output_attentions=True).attentions
        return [
            torch.stack([x[row, :, prompt.readout, : len(prompt.ids)].float() for x in weights])
            for row, prompt in enumerate(prompts)
        ]

    def check(self, traces: Sequence[Trace]) -> None:
        """Refuse a model whose padded pass, resumed at a block, does not give its clean output."""
        layer = max(traces[0].activations)
        edits = [Edit(trace, layer, (0,), trace.activations[layer][:1]) for trace in traces]
        try:
            resumed = self.log_odds(edits).cpu()
        except InputError:
            raise
        except Exception as error:  # each architecture raises its own
            raise self.unsupported(first_line(error)) from error
        clean = torch.tensor([trace.log_odds for trace in traces])
        if not torch.allclose(
            resumed, clean, atol=1e-2 if self.model.precision == "float32" else 1
        ):
            raise self.unsupported("a pass that is resumed at a block gives another output")


def _by_sentence(prompts: Sequence[Prompt], padded: dict[int, Tensor]) -> list[dict[int, Tensor]]:
    return [
        {layer: x[row, : len(prompt.ids)].float() for layer, x in padded.items()}
        for row, prompt in enumerate(prompts)
    ]
