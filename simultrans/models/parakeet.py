"""Parakeet's network, frozen: a Conformer encoder that can go on from what it has encoded, and a
transducer that predicts each token with its duration (TDT)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from simultrans.models.int8 import Int8Weight

MOST_FRAMES = 384  # That attend to each other: 30 seconds.
_BATCH_NORM_EPSILON = 1e-5

Read = Callable[[str], Tensor]  # A weight, by its name in transformers.


class Past(NamedTuple):
    """What one layer keeps of the frames that it has encoded."""

    keys: Tensor  # [heads, frames, size]
    values: Tensor
    gated: Tensor  # [frames, dim]: the convolution's inputs.
    outputs: Tensor

    def frames(self, start: int, stop: int | None = None) -> "Past":
        span = slice(start, stop)
        return Past(self.keys[:, span], self.values[:, span], self.gated[span], self.outputs[span])


class Window(NamedTuple):
    """One speaker's audio. The frames that end its `pasts` heard little of what follows, so the
    first and the last layer encode so many of them `again`."""

    features: Tensor  # [frames, bins]
    pasts: list[Past] | None = None  # Of its start.
    again: tuple[int, int] = (0, 0)


class Prediction(NamedTuple):
    """The transducer's state after some tokens."""

    output: Tensor
    cells: tuple[tuple[Tensor, Tensor], ...]


class _Linear:
    def __init__(self, weight: Tensor, int8: bool, bias: Tensor | None = None) -> None:
        weight = weight.flatten(1)  # A pointwise convolution is a linear layer too.
        self._weight = Int8Weight(weight) if int8 else weight
        self._bias = bias

    def __call__(self, x: Tensor) -> Tensor:
        if isinstance(self._weight, Int8Weight):
            return self._weight(x, self._bias)
        return functional.linear(x, self._weight, self._bias)


class _Layer:
    def __init__(self, read: Read, positions: Tensor, int8: bool) -> None:
        names = ("feed_forward1", "self_att", "conv", "feed_forward2", "out")
        self._norms = [(read(f"norm_{name}.weight"), read(f"norm_{name}.bias")) for name in names]
        self._feed_forwards = [
            (
                _Linear(read(f"feed_forward{i}.linear1.weight"), int8),
                _Linear(read(f"feed_forward{i}.linear2.weight") / 2, int8),
            )
            for i in (1, 2)
        ]
        self._content_bias = read("self_attn.bias_u")[:, None]
        self._position_bias = read("self_attn.bias_v")[:, None]
        self._heads, _, size = self._content_bias.shape
        self._scale = size**-0.5
        projections = [read(f"self_attn.{name}_proj.weight") for name in "qkv"]
        self._project = _Linear(torch.cat(projections), int8)
        self._attended = _Linear(read("self_attn.o_proj.weight"), int8)
        relative = functional.linear(positions, read("self_attn.relative_k_proj.weight"))
        self._positions = relative.view(-1, self._heads, size).transpose(0, 1).contiguous()
        self._gate = _Linear(read("conv.pointwise_conv1.weight"), int8)
        deviation = (read("conv.norm.running_var").float() + _BATCH_NORM_EPSILON).sqrt()
        gain = (read("conv.norm.weight") / deviation).to(positions.dtype)
        self._taps = (read("conv.depthwise_conv.weight")[:, 0].T * gain).contiguous()
        self._shift = read("conv.norm.bias") - read("conv.norm.running_mean") * gain
        self._convolved = _Linear(read("conv.pointwise_conv2.weight"), int8)

    def nothing(self) -> Past:
        keys = self._positions[:, :0]
        return Past(keys, keys, self._taps[:0], self._taps[:0])

    def __call__(self, inputs: Sequence[Tensor], pasts: Sequence[Past]) -> list[Past]:
        """Each input has the frames that follow those of its past. Each weight is read once."""
        sizes = list(map(len, inputs))
        x = torch.cat(list(inputs))
        x += self._feed_forward(0, self._norm(0, x))
        heads = self._project(self._norm(1, x)).view(len(x), 3, self._heads, -1)
        queries, keys, values = (part.split(sizes, 1) for part in heads.permute(1, 2, 0, 3))
        keys = _after([past.keys for past in pasts], keys, 1)
        values = _after([past.values for past in pasts], values, 1)
        x += self._attended(torch.cat(list(map(self._attend, queries, keys, values))))
        gated = functional.glu(self._gate(self._norm(2, x))).split(sizes)
        gated = _after([past.gated for past in pasts], gated)
        x += self._convolved(torch.cat(list(map(self._convolve, gated, sizes))))
        x += self._feed_forward(1, self._norm(3, x))
        outputs = _after([past.outputs for past in pasts], self._norm(4, x).split(sizes))
        return list(map(Past, keys, values, gated, outputs))

    def _norm(self, which: int, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[1:], *self._norms[which])

    def _feed_forward(self, which: int, x: Tensor) -> Tensor:
        up, down = self._feed_forwards[which]
        return down(functional.silu(up(x), inplace=True))

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        new = queries.shape[1]
        total = keys.shape[1]
        # From the last query's distance to the first key, down to the first query's to the last.
        distances = self._positions[:, MOST_FRAMES - total : MOST_FRAMES + new - 1]
        scores = (queries + self._position_bias) @ distances.mT
        width = scores.shape[2]
        scores = scores.as_strided((self._heads, new, total), (new * width, width - 1, 1), new - 1)
        scores = torch.baddbmm(
            scores, queries + self._content_bias, keys.mT, beta=self._scale, alpha=self._scale
        )
        return (scores.softmax(2) @ values).transpose(0, 1).flatten(1)

    def _convolve(self, gated: Tensor, new: int) -> Tensor:
        reach = len(self._taps) // 2
        near = gated[-new - reach :]
        padded = functional.pad(near, (0, 0, new + reach - len(near), reach))
        total = self._shift.repeat(new, 1)
        for offset, tap in enumerate(self._taps):
            total.addcmul_(padded[offset : offset + new], tap)
        return functional.silu(total, inplace=True)


class ParakeetNetwork:
    """It reads one weight at a time, so in int8 it never holds the whole model in float32."""

    def __init__(self, config: Any, read: Read, int8: bool) -> None:
        encoder = config.encoder_config
        self.blank: int = config.blank_token_id
        self.durations: list[int] = list(config.durations)
        self.stride: int = encoder.subsampling_factor  # Frames of features to one of the encoder.

        def linear(name: str, in_int8: bool = int8) -> _Linear:
            return _Linear(read(f"{name}.weight"), in_int8, read(f"{name}.bias"))

        self._convolutions = [
            (
                read(f"encoder.subsampling.layers.{i}.weight"),
                read(f"encoder.subsampling.layers.{i}.bias"),
            )
            for i in (0, 2, 3, 5, 6)
        ]
        self._subsampled = linear("encoder.subsampling.linear", False)
        self._input_scale = encoder.hidden_size**0.5 if encoder.scale_input else 1.0
        self._embeddings = read("decoder.embedding.weight")
        positions = _sinusoids(encoder.hidden_size).to(self._embeddings)
        self.layers = [
            _Layer(_under(f"encoder.layers.{i}.", read), positions, int8)
            for i in range(encoder.num_hidden_layers)
        ]
        self._encoded = linear("encoder_projector")
        lstm = _under("decoder.lstm.", read)
        self._cells = [
            _Linear(
                torch.cat([lstm(f"weight_ih_l{i}"), lstm(f"weight_hh_l{i}")], 1),
                int8,
                lstm(f"bias_ih_l{i}") + lstm(f"bias_hh_l{i}"),
            )
            for i in range(config.num_decoder_layers)
        ]
        self._predicted = linear("decoder.decoder_projector", False)
        self._head = linear("joint.head")
        zeros = self._embeddings.new_zeros(1, config.decoder_hidden_size)
        self.start = self.predict(
            self.blank, Prediction(zeros, ((zeros, zeros),) * len(self._cells))
        )

    def encode(self, windows: Sequence[Window]) -> list[list[Past]]:
        """For each window, what each layer keeps of it."""
        kept = list(map(self._kept, windows))
        encoded: list[list[Past]] = []  # For each layer, of each window.
        for layer, pasts in zip(self.layers, zip(*kept, strict=True), strict=True):
            done = [len(past.outputs) for past in pasts]
            if encoded:
                inputs = [below.outputs[n:] for below, n in zip(encoded[-1], done, strict=True)]
            else:
                inputs = list(map(self._subsample, [each.features for each in windows], done))
            encoded.append(layer(inputs, pasts))
        return list(map(list, zip(*encoded, strict=True)))

    def _kept(self, window: Window) -> list[Past]:
        """What each layer does not encode again."""
        pasts = window.pasts or [layer.nothing() for layer in self.layers]
        done = len(pasts[0].outputs)
        counts = torch.linspace(*window.again, len(self.layers)).round().int().tolist()
        return [past.frames(0, max(done - n, 0)) for past, n in zip(pasts, counts, strict=True)]

    def _subsample(self, features: Tensor, first: int) -> Tensor:
        overlap = min(first, 1)  # A frame's convolutions reach back into the one before.
        x = features[(first - overlap) * self.stride :].to(self._embeddings)[None, None]
        x = x.contiguous(memory_format=torch.channels_last)
        for weight, bias in self._convolutions:
            if weight.shape[-1] == 1:
                x = functional.conv2d(x, weight, bias).relu_()
            elif x.shape[1] == 1:
                x = functional.conv2d(x, weight, bias, stride=2, padding=1).relu_()
            else:
                x = functional.conv2d(x, weight, bias, stride=2, padding=1, groups=len(weight))
        return self._subsampled(x[0].transpose(0, 1).flatten(1)[overlap:]) * self._input_scale

    def frames(self, encoded: list[Past], first: int = 0) -> Tensor:
        """What the transducer reads, from the `first` frame on."""
        return self._encoded(encoded[-1].outputs[first:])

    def predict(self, token: int, before: Prediction) -> Prediction:
        x = self._embeddings[token][None]
        cells = []
        for gates, (hidden, cell) in zip(self._cells, before.cells, strict=True):
            enter, forget, new, leave = gates(torch.cat([x, hidden], 1)).chunk(4, 1)
            cell = forget.sigmoid() * cell + enter.sigmoid() * new.tanh()
            x = leave.sigmoid() * cell.tanh()
            cells.append((x, cell))
        return Prediction(self._predicted(x), tuple(cells))

    def scores(self, frame: Tensor, prediction: Prediction) -> Tensor:
        """The logits of each token and of the blank, and then those of each duration."""
        return self._head((frame + prediction.output).relu_())[0].float().cpu()


def _after(earlier: Sequence[Tensor], new: Sequence[Tensor], dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(torch.cat(pair, dim) for pair in zip(earlier, new, strict=True))


def _under(prefix: str, read: Read) -> Read:
    return lambda name: read(prefix + name)


def _sinusoids(dim: int) -> Tensor:
    distances = torch.arange(MOST_FRAMES - 1, -MOST_FRAMES, -1)
    angles = distances[:, None] * 10_000 ** (-torch.arange(0, dim, 2) / dim)
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)
