"""A Transformer's shape, and its attention and feed-forward sublayers."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from simultrans.config import Settings
from simultrans.models.base import Packing, Tail, Tokens
from simultrans.models.hardware import attention_kernels
from simultrans.models.int8 import Int8Weight
from simultrans.models.layers import Dropout, Kernel, Linear, RMSNorm, freeze_layers

ACTIVATIONS = {
    "relu": nn.ReLU(),
    "gelu": nn.GELU(),
    "gelu_new": nn.GELU("tanh"),
    "silu": nn.SiLU(),
    "swish": nn.SiLU(),
}


class TransformerShape(Settings):
    source_vocabulary: int
    target_vocabulary: int
    dim: int
    heads: int
    head_dim: int
    feed_forward: int
    encoder_layers: int
    decoder_layers: int
    causal: bool = True
    dropout: float = 0.0
    activation: str = "relu"
    gated: bool = False
    bias: bool = True
    norm: Literal["layer", "rms"] = "layer"
    norm_first: bool = True
    norm_epsilon: float = 1e-5
    relative_buckets: int = 0  # With none, positions are sinusoids.
    relative_reach: int = 128
    scale_embeddings: bool = True
    scale_attention: bool = True
    output_scale: float = 1.0
    tied_head: bool = True

    def new_norm(self) -> nn.Module:
        return (RMSNorm if self.norm == "rms" else nn.LayerNorm)(self.dim, self.norm_epsilon)


class Sublayer(nn.Module):
    """The residual connection and its norm."""

    def __init__(self, shape: TransformerShape) -> None:
        super().__init__()
        self.shape = shape
        self.norm = shape.new_norm()
        self.dropout = Dropout(shape.dropout)

    def enter(self, x: Tensor) -> Tensor:
        return self.norm.forward(x) if self.shape.norm_first else x

    def leave(self, x: Tensor, last: Linear, inner: Tensor) -> Tensor:
        """`x` plus what the `last` layer makes of `inner`."""
        kernel = last.kernel
        x = x + self.dropout(last(inner)) if kernel is None else kernel.added_to(x, inner)
        return x if self.shape.norm_first else self.norm(x)


class Attention(Sublayer):
    def __init__(self, shape: TransformerShape) -> None:
        super().__init__(shape)
        self.inner = shape.heads * shape.head_dim
        self.scale = shape.head_dim**-0.5 if shape.scale_attention else 1.0
        self.query = Linear(shape.dim, self.inner, shape.bias)
        self.key_value = Linear(shape.dim, 2 * self.inner, shape.bias)
        self.out = Linear(self.inner, shape.dim, shape.bias)

    def attend(
        self, query: Tensor, key_value: Tensor, mask: Tensor, weighs: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """query: [B, T, inner].  key_value: [B, S, 2 * inner].  Returns [B, T, inner], and if it
        `weighs`, the weights [B, T, S] averaged over heads. A `mask` in float64 makes it
        compute in that type."""
        rows, length, _ = query.shape
        heads = self.shape.heads
        exact = mask.dtype == torch.float64
        if exact:
            query = query.double()
        query = query.view(rows, length, heads, -1).transpose(1, 2)
        key_value = key_value.view(rows, -1, 2, heads, query.shape[3]).permute(2, 0, 3, 1, 4)
        if exact:  # Matrix products would copy it into order, which the conversion can do instead.
            order = torch.contiguous_format if weighs and rows > 1 else torch.preserve_format
            key_value = key_value.to(torch.float64, memory_format=order)
        key, value = key_value.unbind()
        weights = None
        if weighs:
            weights = torch.add(mask, query @ key.mT, alpha=self.scale).softmax(dim=-1)
            mixed = weights @ value
            weights = weights.mean(dim=1)
        else:
            with attention_kernels(query.device):
                mixed = scaled_dot_product_attention(query, key, value, mask, scale=self.scale)
        if exact:
            mixed = mixed.float()
        return mixed.transpose(1, 2).reshape(rows, length, -1), weights


class SelfAttention(Attention):
    _fused: Kernel | None = None

    def freeze(self, int8: bool) -> None:
        layers = (self.query, self.key_value)
        bias = torch.cat([layer.bias for layer in layers]) if self.shape.bias else None
        self._fused = Kernel(torch.cat([layer.weight for layer in layers]), bias, int8)
        self.out.freeze(int8)
        freeze_layers(self.norm, int8)

    def forward(
        self, x: Tensor, tokens: Tokens, past: Tensor | None, mask: Tensor, tail: Tail | None
    ) -> tuple[Tensor, Tensor]:
        """Returns `x` [N, dim] changed, or its `tail` alone, and all its keys and values."""
        inner = self.enter(x)
        if self._fused is None:
            query = self.query(inner)
            rows = self.key_value(inner)
        else:
            query, rows = self._fused(inner).split_with_sizes([self.inner, 2 * self.inner], 1)
        key_value = tokens.pad(rows) if past is None else torch.cat([past, tokens.pad(rows)], dim=1)
        if tail is not None:
            x = tail.of_packed(x)
            query = tail.of_packed(query)
            mask = tail.of_padded(mask)
        packing = tail or tokens
        mixed, _ = self.attend(packing.pad(query), key_value, mask)
        return self.leave(x, self.out, packing.pack(mixed)), rows


class CrossAttention(Attention):
    def forward(
        self, x: Tensor, packing: Packing, memory: Tensor, mask: Tensor, weighs: bool
    ) -> tuple[Tensor, Tensor | None]:
        query = packing.pad(self.query.forward(self.enter(x)))
        mixed, weights = self.attend(query, memory, mask, weighs)
        x = self.leave(x, self.out, packing.pack(mixed))
        return x, None if weights is None else packing.pack(weights)


class FeedForward(Sublayer):
    _int8: tuple[Int8Weight, Int8Weight] | None = None

    def __init__(self, shape: TransformerShape) -> None:
        super().__init__(shape)
        self.up = Linear(shape.dim, shape.feed_forward, shape.bias)
        self.gate = Linear(shape.dim, shape.feed_forward, shape.bias) if shape.gated else None
        self.down = Linear(shape.feed_forward, shape.dim, shape.bias)

    def freeze(self, int8: bool) -> None:
        shape = self.shape
        freeze_layers(self.norm, int8)
        plain = shape.activation == "relu" and shape.norm_first and not (shape.gated or shape.bias)
        if int8 and plain:
            self._int8 = Int8Weight(self.up.weight), Int8Weight(self.down.weight)
            return
        for layer in (self.up, self.gate):
            if layer is not None:
                layer.freeze(int8)
        # A gated layer's products have outliers that eight bits cannot hold.
        self.down.freeze(int8 and not shape.gated)

    def forward(self, x: Tensor) -> Tensor:
        inner = self.enter(x)
        if self._int8 is not None:  # A row's scale passes through the ReLU, and is applied once.
            hidden, scale = self._int8[0].unscaled(inner)
            change, second_scale = self._int8[1].after_relu(hidden)
            return torch.addcmul(x, change, scale.mul_(second_scale))
        hidden = ACTIVATIONS[self.shape.activation](self.up(inner))
        return self.leave(x, self.down, hidden * self.gate(inner) if self.gate else hidden)
