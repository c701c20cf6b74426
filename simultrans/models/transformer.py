"""One Transformer with explicit key/value state. Its options also cover T5 and Marian."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from simultrans.config import Settings
from simultrans.models.base import Decoded, Encoded, Seq2Seq, Tokens, hide_unread
from simultrans.models.layers import Dropout, Layers, Linear
from simultrans.models.positions import relative_buckets, sinusoids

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
        return (nn.RMSNorm if self.norm == "rms" else nn.LayerNorm)(self.dim, self.norm_epsilon)


class Sublayer(nn.Module):
    """The residual connection and its norm."""

    def __init__(self, shape: TransformerShape) -> None:
        super().__init__()
        self.shape = shape
        self.norm = shape.new_norm()
        self.dropout = Dropout(shape.dropout)

    def enter(self, x: Tensor) -> Tensor:
        return self.norm(x) if self.shape.norm_first else x

    def leave(self, x: Tensor, change: Tensor) -> Tensor:
        x = x + self.dropout(change)
        return x if self.shape.norm_first else self.norm(x)


class Attention(Sublayer):
    def __init__(self, shape: TransformerShape) -> None:
        super().__init__(shape)
        inner = shape.heads * shape.head_dim
        self.query = Linear(shape.dim, inner, shape.bias)
        self.key_value = Linear(shape.dim, 2 * inner, shape.bias)
        self.out = Linear(inner, shape.dim, shape.bias)

    def attend(
        self, x: Tensor, tokens: Tokens, key_value: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """x: [N, dim].  key_value: [B, S, 2 * inner].  Also returns weights [B, heads, T, S]."""
        heads = (self.shape.heads, self.shape.head_dim)
        query = tokens.pad(self.query(x)).unflatten(2, heads).transpose(1, 2)
        key, value = key_value.unflatten(2, (2, *heads)).permute(2, 0, 3, 1, 4)
        if self.shape.scale_attention:
            query = query * self.shape.head_dim**-0.5
        weights = (query @ key.transpose(2, 3) + mask).softmax(dim=-1)
        return self.out(tokens.pack((weights @ value).transpose(1, 2).flatten(2))), weights

    def to_itself(
        self, x: Tensor, tokens: Tokens, past: Tensor | None, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Also returns the new tokens' keys and values."""
        inner = self.enter(x)
        rows = self.key_value(inner)
        key_value = tokens.pad(rows) if past is None else torch.cat([past, tokens.pad(rows)], dim=1)
        return self.leave(x, self.attend(inner, tokens, key_value, mask)[0]), rows


class FeedForward(Sublayer):
    def __init__(self, shape: TransformerShape) -> None:
        super().__init__(shape)
        self.up = Linear(shape.dim, shape.feed_forward, shape.bias)
        self.gate = Linear(shape.dim, shape.feed_forward, shape.bias) if shape.gated else None
        self.down = Linear(shape.feed_forward, shape.dim, shape.bias)

    def forward(self, x: Tensor) -> Tensor:
        inner = self.enter(x)
        hidden = ACTIVATIONS[self.shape.activation](self.up(inner))
        return self.leave(x, self.down(hidden * self.gate(inner) if self.gate else hidden))


class Stack(nn.Module):
    """The encoder's or the decoder's layers."""

    def __init__(self, shape: TransformerShape, layers: int, causal: bool, crosses: bool) -> None:
        super().__init__()
        self.shape, self.causal = shape, causal
        self.attention: Layers = nn.ModuleList(Attention(shape) for _ in range(layers))
        self.cross: Layers = nn.ModuleList(
            Attention(shape) for _ in range(layers if crosses else 0)
        )
        self.feed_forward: Layers = nn.ModuleList(FeedForward(shape) for _ in range(layers))
        self.norm = shape.new_norm() if shape.norm_first else nn.Identity()
        self.relative = (
            nn.Embedding(shape.relative_buckets, shape.heads) if shape.relative_buckets else None
        )
        self.dropout = Dropout(shape.dropout)

    def _mask(self, tokens: Tokens) -> Tensor:
        """Additive, [B, heads or 1, T, P + T]."""
        earlier = tokens.past[0].shape[1] if tokens.past else 0
        columns = torch.arange(-earlier, tokens.ids.shape[1], device=tokens.ids.device)
        offset = columns - columns[earlier:, None]
        padding = (columns < -tokens.start[:, None]) | (columns >= tokens.lengths[:, None])
        hidden = padding[:, None, None, :] | (offset > 0) & self.causal
        bias = torch.zeros((), device=offset.device)
        if self.relative is not None:
            sizes = (self.shape.relative_buckets, self.shape.relative_reach)
            bias = self.relative(relative_buckets(offset, *sizes, not self.causal)).permute(2, 0, 1)
        return torch.where(hidden, -torch.inf, bias)

    def forward(
        self,
        table: nn.Embedding,
        tokens: Tokens,
        memory: Sequence[Tensor] = (),
        unread: Tensor | None = None,
    ) -> Decoded:
        x = table(tokens.pack(tokens.ids))
        if self.shape.scale_embeddings:
            x = x * self.shape.dim**0.5
        if self.relative is None:
            x = x + sinusoids(tokens.pack(tokens.positions), self.shape.dim)
        x, mask = self.dropout(x), self._mask(tokens)
        state, attended = [], []
        for i, attention in enumerate(self.attention):
            x, rows = attention.to_itself(x, tokens, tokens.past[i] if tokens.past else None, mask)
            state.append(rows)
            if memory:
                cross = self.cross[i]
                change, weights = cross.attend(cross.enter(x), tokens, memory[i], unread)
                x = cross.leave(x, change)
                attended.append(weights)
            x = self.feed_forward[i](x)
        mean = torch.cat(attended, dim=1).mean(dim=1) if attended and not self.training else None
        return Decoded(self.norm(x), state, mean)


class Transformer(Seq2Seq):
    decoder_state_reads_source = True

    def __init__(self, shape: TransformerShape) -> None:
        super().__init__()
        self.shape, self.dim, self.causal = shape, shape.dim, shape.causal
        self.source_embedding = nn.Embedding(shape.source_vocabulary, shape.dim)
        self.target_embedding = nn.Embedding(shape.target_vocabulary, shape.dim)
        self.encoder = Stack(shape, shape.encoder_layers, shape.causal, crosses=False)
        self.decoder = Stack(shape, shape.decoder_layers, causal=True, crosses=True)
        self.head = Linear(shape.dim, shape.target_vocabulary, shape.bias)
        if shape.tied_head:
            self.head.weight = self.target_embedding.weight
        for table in (self.source_embedding, self.target_embedding):
            nn.init.normal_(table.weight, std=0.5 * shape.dim**-0.5)

    def encode(self, tokens: Tokens) -> Encoded:
        output, state, _ = self.encoder(self.source_embedding, tokens)
        memory = [output, *(cross.key_value(output) for cross in self.decoder.cross)]
        return Encoded(memory, state if self.causal else [])

    def decode(self, tokens: Tokens, memory: Sequence[Tensor], visible: Tensor) -> Decoded:
        unread = hide_unread(visible, memory[0].shape[1])[:, None]
        return self.decoder(self.target_embedding, tokens, memory[1:], unread)

    def logits(self, output: Tensor) -> Tensor:
        scale = self.shape.output_scale
        return self.head(output if scale == 1 else output * scale)
