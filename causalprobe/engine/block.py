"""BERT's post-norm block, with the shortcuts that a patch of few positions allows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from causalprobe.engine.patch import Patch
from causalprobe.engine.products import is_cpu_float32, linear, product


@dataclass(frozen=True)
class PostNormBlock:
    """The modules of one post-norm transformer block."""

    query: Any
    key: Any
    value: Any
    mix: Any
    attention_norm: Any
    expand: Any
    contract: Any
    output_norm: Any
    activation: Callable[[Tensor], Tensor]
    heads: int

    def __call__(self, x: Tensor) -> Tensor:
        """(n, T, W) -> (n, T, W)."""
        q, k, v = (linear(layer, x) for layer in (self.query, self.key, self.value))
        return self._finish(x, self._attend(q, k, v))

    def first(self, clean: Tensor, patch: Patch, x: Tensor) -> Tensor:
        """As `self(x)`, where x (n, T, W) is `patch` applied to `clean` (T, W)."""
        n, length, width = x.shape
        rows = torch.cat([clean, patch.vectors.flatten(0, 1)])
        q, k, v = (linear(layer, rows) for layer in (self.query, self.key, self.value))

        def spread(y: Tensor) -> Tensor:
            return Patch(patch.positions, y[length:].view(n, -1, width)).applied_to(y[:length])

        values_pay = is_cpu_float32(x) and 2 * self.heads * length <= width and n >= self.heads
        if not values_pay or len(patch.positions) > 1:
            return self._finish(x, self._attend(spread(q), spread(k), spread(v)))
        (position,) = patch.positions
        q, k = (spread(y).view(n, length, self.heads, -1).transpose(1, 2) for y in (q, k))
        weights = product(q, k.transpose(2, 3)).mul_(q.shape[-1] ** -0.5).softmax(-1)
        return self._finish_from_values(x, rows, position, weights.transpose(1, 2), v)

    @cached_property
    def _folded(self) -> tuple[Tensor, Tensor, Tensor]:
        """G and b with expand(norm(y)) = y·G/σ + b, and mix followed by G."""
        norm, expand = self.attention_norm, self.expand
        G = (expand.weight * norm.weight).T.double()
        G = G - G.mean(0)
        b = expand.weight @ norm.bias + expand.bias
        return G.float(), b, (self.mix.weight.T.double() @ G).float()

    def _finish_from_values(
        self, x: Tensor, rows: Tensor, position: int, weights: Tensor, v: Tensor
    ) -> Tensor:
        """`_finish` for a short sentence, given attention `weights` (n, T, heads, T).

        Up to the activation all is linear in the values, bar the norm's σ. So the sentence's
        heads·T values go through the two matrices once, and each sample only mixes the results.
        """
        n, length, width = x.shape
        values = v.view(len(v), self.heads, -1).transpose(0, 1)

        def mixed(matrix: Tensor, weights: Tensor, extra: Tensor, extra_rows: Tensor) -> Tensor:
            """context·matrix + extra·extra_rows, (n, T, out)."""
            through = product(values, matrix.view(self.heads, -1, matrix.shape[1]))
            through[:, position] = 0
            left = torch.cat([weights.flatten(2), extra], dim=2).flatten(0, 1)
            right = torch.cat([through[:, :length].flatten(0, 1), extra_rows])
            own = through[:, length:].transpose(0, 1)
            return (
                product(left, right)
                .view(n, length, -1)
                .baddbmm_(weights[..., position].contiguous(), own)
            )

        ones = x.new_ones(n, length, 1)
        y = mixed(self.mix.weight.T, weights, ones, self.mix.bias[None]).add_(x)
        norm = self.attention_norm
        y, _, inverse_sigma = torch.native_layer_norm(y, [width], norm.weight, norm.bias, norm.eps)

        G, b, mix_G = self._folded
        residual = product(rows + self.mix.bias, G)
        residual[position] = 0
        extra = torch.cat([torch.diag_embed(inverse_sigma[..., 0]), ones], dim=2)
        inner = mixed(
            mix_G,
            weights * inverse_sigma[..., None],
            extra,
            torch.cat([residual[:length], b[None]]),
        )
        inner[:, position].addcmul_(residual[length:], inverse_sigma[:, position])
        return self.output_norm(linear(self.contract, self.activation(inner)).add_(y))

    def last(self, x: Tensor, readout: int) -> Tensor:
        """`self(x)[:, readout]`: (n, T, W) -> (n, W).

        With one query, qᵀ(Kx) = (Kᵀq)ᵀx and Σ a·Vx = V·Σ a·x, so no key or value is formed.
        The key's bias shifts all of a head's scores alike and drops out of the softmax.
        """
        n, _, width = x.shape
        size = width // self.heads
        at_readout = x[:, readout].contiguous()
        q = linear(self.query, at_readout).view(n, self.heads, size).transpose(0, 1) * size**-0.5
        folded = torch.bmm(q, self.key.weight.view(self.heads, size, width)).transpose(0, 1)
        weights = torch.bmm(folded, x.transpose(1, 2)).softmax(-1, dtype=torch.float32)
        mixed = torch.bmm(weights.to(x.dtype), x).transpose(0, 1)
        v = torch.bmm(mixed, self.value.weight.view(self.heads, size, width).transpose(1, 2))
        return self._finish(at_readout, v.transpose(0, 1).reshape(n, width) + self.value.bias)

    def _attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        n, length, width = q.shape
        q, k, v = (y.view(n, length, self.heads, -1).transpose(1, 2) for y in (q, k, v))
        context = functional.scaled_dot_product_attention(q, k, v)
        return context.transpose(1, 2).reshape(n, length, width)

    def _finish(self, x: Tensor, context: Tensor) -> Tensor:
        x = self.attention_norm(linear(self.mix, context).add_(x))
        inner = self.activation(linear(self.expand, x))
        return self.output_norm(linear(self.contract, inner).add_(x))
