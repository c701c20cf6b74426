"""What the two back ends share that run a transformers model through its own forward pass."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from simultrans.errors import UserError
from simultrans.models.base import Tail, Tokens, on_device
from simultrans.models.layers import Kernel
from simultrans.nmt.decoder import Decoder, Query

_PACKED_BYTES = 2 << 30  # Packing for oneDNN copies the weights, so larger models go without.


class FrozenLinear(nn.Linear):
    kernel: Kernel

    def forward(self, input: Tensor) -> Tensor:
        return self.kernel(input.reshape(-1, self.in_features)).view(*input.shape[:-1], -1)


def freeze_general(network: Any, int8: bool) -> None:
    """Give a model's linear layers our kernels, on a CPU."""
    network.eval().requires_grad_(False)
    small = sum(p.numel() * p.element_size() for p in network.parameters()) <= _PACKED_BYTES
    if network.device.type != "cpu" or not (int8 or small):
        return
    for name, layer in network.named_modules():
        if type(layer) is nn.Linear:
            # These layers take a gate's products, whose outliers eight bits cannot hold.
            outliers = name.endswith(("down_proj", ".wo"))
            layer.__class__ = FrozenLinear
            layer.kernel = Kernel(layer.weight, layer.bias, int8 and not outliers)  # type: ignore[assignment]


def source_table(network: Any) -> Any:
    """The layer that embeds a source's tokens."""
    reader = network.get_encoder() if network.config.is_encoder_decoder else network
    return reader.get_input_embeddings()


class KeyValues:
    """Between a transformers cache and rows [N, width] that hold every layer's keys and values."""

    def __init__(self, cache: Any) -> None:
        self._shapes = [(tensor.shape[1], tensor.shape[3]) for tensor in self._tensors(cache)]

    @staticmethod
    def _tensors(cache: Any) -> list[Tensor]:
        return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]

    def rows(self, cache: Any, tokens: Tokens) -> Tensor:
        """Of `tokens`, which are the last that the cache took."""
        width = tokens.shape[1]
        new = [tensor[:, :, -width:].transpose(1, 2).flatten(2) for tensor in self._tensors(cache)]
        return tokens.pack(torch.cat(new, dim=2))

    def cache(self, rows: Tensor) -> Any:
        """From [B, T, width]."""
        parts = rows.split([heads * size for heads, size in self._shapes], dim=2)
        tensors = [
            part.unflatten(2, shape).transpose(1, 2)
            for part, shape in zip(parts, self._shapes, strict=True)
        ]
        return transformers.DynamicCache(list(zip(tensors[::2], tensors[1::2], strict=True)))


class GeneralDecoder(Decoder):
    def __init__(self, network: Any) -> None:
        self.network = network
        self.device = network.device
        self._head = network.get_output_embeddings()
        self.embeddings = self._head.weight
        text = network.config.get_text_config(decoder=True)
        self._positions = getattr(text, "max_position_embeddings", None)

    def check_length(self, tokens: int) -> None:
        if self._positions and tokens > self._positions:
            raise UserError(
                f"A sentence has come to {tokens:,} tokens, and this model takes "
                f"{self._positions:,}. Shorten the sentence or the prompt."
            )

    def mask(self, lengths: Sequence[int], left: bool = False) -> np.ndarray:
        columns = np.arange(max(lengths))
        return (columns[::-1] if left else columns) < np.array(lengths)[:, None]

    def reading_ending(self) -> AbstractContextManager[None]:
        if self.ending is None:
            return nullcontext()
        return self.ending.read_by(source_table(self.network))

    @contextmanager
    def scoring_only(self, tokens: Tokens, tail: Tail) -> Iterator[list[Tensor]]:
        """Let only the tail reach the output layer, and yield a list that gets its rows [N, dim].

        A hook leaves in place what a family does around that layer: scales, biases and caps.
        """
        outputs: list[Tensor] = []

        def select(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
            outputs.append(tail.of_packed(tokens.pack(inputs[0])))
            return outputs[-1][None]

        with self._head.register_forward_pre_hook(select), self.reading_ending():
            yield outputs

    def attention(
        self, layers: Sequence[Tensor | None] | None, tokens: Tokens, tail: Tail
    ) -> Tensor | None:
        """Layers of [B, heads, T, S] to [N, layers, S]."""
        if not (means := [layer.mean(dim=1) for layer in layers or () if layer is not None]):
            return None
        return tail.of_packed(tokens.pack(torch.stack(means, dim=2)))

    def owners(self, queries: Sequence[Query]) -> list[int]:
        """The query of each position wanted."""
        return [i for i, query in enumerate(queries) for _ in range(query.positions)]

    def tensor(self, values: Any) -> Tensor:
        return on_device(np.asarray(values, np.int64), self.device)
