"""One Transformer with explicit key/value state. Its options also cover T5 and Marian."""

from collections.abc import Sequence
from itertools import zip_longest

import torch
from torch import Tensor, nn

from simultrans.models.base import Decoded, Encoded, Seq2Seq, Tail, Tokens, hide_unread
from simultrans.models.ending import Ending
from simultrans.models.layers import Dropout, Head, Layers, freeze_layers
from simultrans.models.positions import relative_buckets, sinusoids
from simultrans.models.sublayers import CrossAttention, FeedForward, SelfAttention, TransformerShape


class Stack(nn.Module):
    """The encoder's or the decoder's layers."""

    # Padding changes the order of attention's sums, and so their last bits. Rounding to eight bits
    # would blow that up into other words, so between such layers attention is done in float64.
    _attention_type: torch.dtype | None = None
    _biases: Tensor | None = None  # Once frozen: [heads, offsets], from minus the reach to it.

    def __init__(self, shape: TransformerShape, layers: int, causal: bool, crosses: bool) -> None:
        super().__init__()
        self.shape = shape
        self.causal = causal
        self.attention: Layers = nn.ModuleList(SelfAttention(shape) for _ in range(layers))
        self.cross: Layers = nn.ModuleList(
            CrossAttention(shape) for _ in range(layers if crosses else 0)
        )
        self.feed_forward: Layers = nn.ModuleList(FeedForward(shape) for _ in range(layers))
        self.norm = shape.new_norm() if shape.norm_first else nn.Identity()
        self.relative = (
            nn.Embedding(shape.relative_buckets, shape.heads) if shape.relative_buckets else None
        )
        self.dropout = Dropout(shape.dropout)

    def freeze(self, int8: bool) -> None:
        self._attention_type = torch.float64 if int8 else None
        for part in self.children():
            freeze_layers(part, int8)
        if self.relative is not None:
            weight = self.relative.weight
            reach = self.shape.relative_reach
            biases = self._bias(torch.arange(-reach, reach + 1, device=weight.device)[None])[:, 0]
            self._biases = biases.to(self._attention_type or weight.dtype).contiguous()

    def _bias(self, offset: Tensor) -> Tensor:
        """[T, S] to [heads, T, S]."""
        assert self.relative is not None
        sizes = (self.shape.relative_buckets, self.shape.relative_reach)
        return self.relative(relative_buckets(offset, *sizes, not self.causal)).permute(2, 0, 1)

    def _mask(self, tokens: Tokens, like: Tensor) -> Tensor:
        """Additive, [B, heads or 1, T, P + T]."""
        earlier = tokens.past[0].shape[1] if tokens.past else 0
        columns = torch.arange(-earlier, tokens.shape[1], device=like.device)
        offset = columns - columns[earlier:, None]
        padding = (columns < -tokens.start[:, None]) | (columns >= tokens.lengths[:, None])
        hidden = padding[:, None, None, :] | (offset > 0) & self.causal
        if self._biases is not None:
            reach = self.shape.relative_reach
            places = offset.clamp_(-reach, reach).add_(reach).flatten()
            bias = self._biases.index_select(1, places).view(-1, *offset.shape)
        elif self.relative is not None:
            bias = self._bias(offset).contiguous()
        else:
            bias = like.new_zeros((), dtype=self._attention_type)
        return torch.where(hidden, -torch.inf, bias)

    def forward(
        self,
        table: nn.Embedding,
        tokens: Tokens,
        memory: Sequence[Tensor] = (),
        visible: Tensor | None = None,
        tail: Tail | None = None,
        attends: bool = False,
        ending: Ending | None = None,
    ) -> Decoded:
        ids = tokens.pack(tokens.ids)
        x = table(ids) if ending is None else ending.embed(ids, table(ids.clamp(min=0)))
        adapters = () if ending is None else ending.adapters
        if adapters:
            is_open = tokens.pack((tokens.ids < 0).any(1, True).expand(tokens.shape))[:, None]
        if self.shape.scale_embeddings:
            x = x * self.shape.dim**0.5
        if self.relative is None:
            x = x + sinusoids(tokens.pack(tokens.positions), self.shape.dim).to(x.dtype)
        mask = self._mask(tokens, x)
        x = self.dropout(x)
        unread = None
        if visible is not None:
            unread = hide_unread(visible, memory[0])[:, None].to(
                self._attention_type or memory[0].dtype
            )
        state = []
        attended = []
        last = len(self.attention) - 1
        layers = zip_longest(self.attention, self.cross, self.feed_forward, tokens.past, memory)
        for i, (attention, cross, feed_forward, past, source) in enumerate(layers):
            # Of the last layer, earlier tokens need only their keys and values.
            only = tail if i == last else None
            x, rows = attention.forward(x, tokens, past, mask, only)
            state.append(rows)
            if unread is not None:
                hidden = unread if only is None else only.of_padded(unread)
                x, weights = cross.forward(x, only or tokens, source, hidden, attends)
                if attends:
                    attended.append(weights if only or tail is None else tail.of_packed(weights))
            x = feed_forward.forward(x)
            if adapters:
                x = adapters[i](x, is_open)
        return Decoded(self.norm(x), state, torch.stack(attended, dim=1) if attended else None)


class Transformer(Seq2Seq):
    decoder_state_reads_source = True
    unused_memory = 1

    def __init__(self, shape: TransformerShape) -> None:
        super().__init__()
        self.shape = shape
        self.dim = shape.dim
        self.causal = shape.causal
        self.source_embedding = nn.Embedding(shape.source_vocabulary, shape.dim)
        self.target_embedding = nn.Embedding(shape.target_vocabulary, shape.dim)
        self.encoder = Stack(shape, shape.encoder_layers, shape.causal, crosses=False)
        self.decoder = Stack(shape, shape.decoder_layers, causal=True, crosses=True)
        self.head = Head(shape.dim, shape.target_vocabulary, shape.bias)
        if shape.tied_head:
            self.head.weight = self.target_embedding.weight
        for table in (self.source_embedding, self.target_embedding):
            nn.init.normal_(table.weight, std=0.5 * shape.dim**-0.5)

    def encode(self, tokens: Tokens, ending: Ending | None = None) -> Encoded:
        output, state, _ = self.encoder(self.source_embedding, tokens, ending=ending)
        memory = [output, *(cross.key_value(output) for cross in self.decoder.cross)]
        return Encoded(memory, state if self.causal else [])

    def decode(
        self,
        tokens: Tokens,
        memory: Sequence[Tensor],
        visible: Tensor,
        tail: Tail | None = None,
        attends: bool = False,
    ) -> Decoded:
        return self.decoder(self.target_embedding, tokens, memory, visible, tail, attends)

    def logits(self, output: Tensor) -> Tensor:
        scale = self.shape.output_scale
        return self.head(output if scale == 1 else output * scale)
