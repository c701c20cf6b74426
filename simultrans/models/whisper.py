"""Whisper's network, frozen, for one short window of audio at a time.

transformers' own forward pass takes nothing shorter than 30 seconds, and CTranslate2's takes words
that are already known one step each. This one takes them in one pass, and shows its attention.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from simultrans.models.hardware import attention_kernels
from simultrans.models.layers import Kernel

KeysValues = tuple[Tensor, Tensor]  # Each [heads, positions, size].


class EncodedAudio(NamedTuple):
    states: list[KeysValues]  # Of the encoder's own layers.
    memory: list[KeysValues]  # What each decoder layer attends to.


def first(pair: KeysValues, count: int) -> KeysValues:
    return pair[0][:, :count], pair[1][:, :count]


def _after(past: KeysValues | None, keys: Tensor, values: Tensor) -> KeysValues:
    if past is None:
        return keys.contiguous(), values.contiguous()
    return torch.cat([past[0], keys], 1), torch.cat([past[1], values], 1)


def _kernel(int8: bool, *layers: Any) -> Kernel:
    """Of several linear layers that take the same input."""
    weight = torch.cat([layer.weight for layer in layers])
    biases = [weight.new_zeros(len(x.weight)) if x.bias is None else x.bias for x in layers]
    return Kernel(weight, torch.cat(biases), int8)


class _Layer:
    def __init__(self, layer: Any, int8: bool) -> None:
        own = layer.self_attn
        self._heads = own.num_heads
        self._norm = layer.self_attn_layer_norm
        self._last_norm = layer.final_layer_norm
        self._project = _kernel(int8, own.q_proj, own.k_proj, own.v_proj)
        self._mix = _kernel(int8, own.out_proj)
        self._widen = _kernel(int8, layer.fc1)
        self._narrow = _kernel(int8, layer.fc2)

    def _split(self, x: Tensor, parts: int) -> tuple[Tensor, ...]:
        return x.view(len(x), parts, self._heads, -1).permute(1, 2, 0, 3).unbind()

    def attend(
        self, x: Tensor, past: KeysValues | None = None, mask: Tensor | None = None
    ) -> tuple[Tensor, KeysValues]:
        queries, *new = self._split(self._project(self._norm(x)), 3)
        keys, values = _after(past, *new)
        mixed = functional.scaled_dot_product_attention(
            queries[None], keys[None], values[None], mask
        )
        return self._mix(mixed[0].transpose(0, 1).flatten(1)).add_(x), (keys, values)

    def feed_forward(self, x: Tensor) -> Tensor:
        return self._narrow(functional.gelu(self._widen(self._last_norm(x)))).add_(x)


class _DecoderLayer(_Layer):
    def __init__(self, layer: Any, int8: bool) -> None:
        super().__init__(layer, int8)
        cross = layer.encoder_attn
        self._cross_norm = layer.encoder_attn_layer_norm
        self._ask = _kernel(int8, cross.q_proj)
        self._cross_mix = _kernel(int8, cross.out_proj)
        self._remember = _kernel(int8, cross.k_proj, cross.v_proj)

    def memory(self, encoded: Tensor, past: KeysValues | None) -> KeysValues:
        return _after(past, *self._split(self._remember(encoded), 2))

    def listen(self, x: Tensor, memory: KeysValues) -> tuple[Tensor, Tensor]:
        (queries,) = self._split(self._ask(self._cross_norm(x)), 1)
        weights = (queries * queries.shape[2] ** -0.5 @ memory[0].mT).softmax(2)
        mixed = (weights @ memory[1]).transpose(0, 1).flatten(1)
        return self._cross_mix(mixed).add_(x), weights


class WhisperNetwork:
    def __init__(self, model: Any, heads: Sequence[Sequence[int]] | None, int8: bool) -> None:
        """From transformers' model, which it empties. `heads` follow the speech: (layer, head)."""
        encoder = model.model.encoder
        decoder = model.model.decoder
        # One tensor left in the mapped file would keep all of its float32 weights in memory.
        for module in model.modules():
            if not isinstance(module, torch.nn.Linear):
                for weight in module.parameters(recurse=False):
                    weight.data = weight.data.clone()
        self._convolutions = encoder.conv1, encoder.conv2
        self._frames = encoder.embed_positions.weight
        self._encoder_norm = encoder.layer_norm
        self._tokens = decoder.embed_tokens.weight
        self._positions = decoder.embed_positions.weight
        self._decoder_norm = decoder.layer_norm
        self._output = _kernel(int8, model.proj_out)
        self._encoder = [_Layer(encoder.layers.pop(0), int8) for _ in range(len(encoder.layers))]
        depth = len(decoder.layers)
        width = model.config.decoder_attention_heads
        self._decoder = [_DecoderLayer(decoder.layers.pop(0), int8) for _ in range(depth)]
        heads = heads or [(i, j) for i in range(depth // 2, depth) for j in range(width)]
        self._heads = [[head for layer, head in heads if layer == i] for i in range(depth)]
        self.device = self._tokens.device
        self.most_tokens = len(self._positions)

    def encode(
        self, mel: Tensor, earlier: EncodedAudio | None = None, kept: int = 0
    ) -> EncodedAudio:
        """Of [bins, steps], with a frame for each two steps. The first `kept` frames are taken as
        they are from an `earlier` encoding of the same audio, and the later ones attend to them."""
        margin = min(kept, 2)  # The convolutions reach this far back.
        x = mel[:, 2 * (kept - margin) :].to(self._frames)[None]
        for convolution in self._convolutions:
            x = functional.gelu(convolution(x))
        x = (x[0].T[margin:] + self._frames[kept : mel.shape[1] // 2]).contiguous()
        states = []
        with attention_kernels(self.device):
            for i, layer in enumerate(self._encoder):
                x, state = layer.attend(x, first(earlier.states[i], kept) if earlier else None)
                x = layer.feed_forward(x)
                states.append(state)
        x = self._encoder_norm(x)
        memory = [
            layer.memory(x, first(earlier.memory[i], kept) if earlier else None)
            for i, layer in enumerate(self._decoder)
        ]
        return EncodedAudio(states, memory)

    def decode(
        self, memory: Sequence[KeysValues], tokens: Sequence[int], past: Sequence[KeysValues]
    ) -> tuple[Tensor, Tensor, list[KeysValues]]:
        """For each token: its state, and where in the audio the next token is, as [tokens, frames].
        Last, the `past` for the tokens that follow."""
        start = past[0][0].shape[1] if past else 0
        count = len(tokens)
        x = self._tokens[list(tokens)] + self._positions[start : start + count]
        mask = (
            None if count == 1 else x.new_ones(count, start + count, dtype=torch.bool).tril(start)
        )
        present = []
        attention = []
        with attention_kernels(self.device):
            for i, layer in enumerate(self._decoder):
                x, keys_values = layer.attend(x, past[i] if past else None, mask)
                x, weights = layer.listen(x, memory[i])
                x = layer.feed_forward(x)
                present.append(keys_values)
                attention += [weights[head] for head in self._heads[i]]
        return x, torch.stack(attention).float().mean(0), present

    def logits(self, states: Tensor) -> Tensor:
        return self._output(self._decoder_norm(states)).float()
