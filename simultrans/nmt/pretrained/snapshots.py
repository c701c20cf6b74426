"""A causal model whose state cannot be cut at a token: a recurrent or a hybrid one, or one whose
layers share keys. Whole copies of that state are kept instead, at a few places."""

import copy
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache

from simultrans.models.base import Tail, Tokens
from simultrans.nmt.decoder import Prediction, Query
from simultrans.nmt.pretrained.general import GeneralDecoder

Ids = tuple[int, ...]

_LEAST_KEPT = 8


def _bytes(value: Any) -> int:
    if isinstance(value, Tensor):
        return value.numel() * value.element_size()
    parts = vars(value) if type(value).__module__.startswith("transformers.") else value
    parts = parts.values() if isinstance(parts, dict) else parts
    return sum(map(_bytes, parts)) if isinstance(parts, list | tuple | type({}.values())) else 0


class SnapshotDecoder(GeneralDecoder):
    """One query at a time, as such states cannot be padded."""

    bytes_per_token = 1
    cached_tokens = 1 << 20

    def __init__(self, network: Any, cache_bytes: int) -> None:
        super().__init__(network)
        self._budget = cache_bytes
        self._used = 0
        # By the tokens taken: the cache, the outputs at each token, and the bytes of both.
        self._kept: OrderedDict[Ids, tuple[Any, Tensor, int]] = OrderedDict()
        probe = (1, 2, 3, 4, 5)
        whole = self._run(DynamicCache(config=network.config), probe, 1, False)[0].logits
        self.vocabulary_size = whole.shape[2]
        self._run(cache := DynamicCache(config=network.config), probe[:2], 1, False)
        parted = self._run(cache, probe[2:], 1, False)[0].logits
        # Some layers heed their state only when they are given one token.
        self._takes_many = bool((whole - parted).abs().max() <= 0.03 * whole.float().std())

    def history(self, query: Query) -> Ids:
        return query.source.ids + query.target

    def predict(
        self, queries: Sequence[Query], describe: bool
    ) -> list[tuple[list[int], Prediction]]:
        return [([i], self._decode(query, describe)) for i, query in enumerate(queries)]

    def _run(self, cache: Any, ids: Ids, scored: int, attends: bool) -> tuple[Any, Tensor]:
        """The network's result for the last `scored` tokens, and its outputs at all of them."""
        tokens = Tokens.of([ids], self.device)
        outputs = []
        options = {"output_attentions": True} if attends else {}
        with (
            self._head.register_forward_pre_hook(lambda _, x: outputs.append(x[0][0])),
            self.scoring_only(tokens, Tail(tokens, [scored])),
        ):
            result = self.network(tokens.ids, cache=cache, use_cache=True, **options)
        return result, outputs[0]

    def _decode(self, query: Query, describe: bool) -> Prediction:
        ids = self.history(query)
        ends = query.source.ends
        self.check_length(len(ids))
        most = len(ids) - query.positions
        done = next((n for n in range(most, 0, -1) if ids[:n] in self._kept), 0)
        cache = DynamicCache(config=self.network.config)
        outputs = self.embeddings[:0]
        if done:
            self._kept.move_to_end(ids[:done])
            cache = copy.deepcopy(self._kept[ids[:done]][0])
            outputs = self._kept[ids[:done]][1]
        # The next sentence goes on from the prompt, and the next read from the last word.
        keeps = {n for n in (*query.source.turns, ends[0], ends[-1]) if done < n <= most} | {
            len(ids)
        }
        first = done or min(keeps)
        cuts = keeps if self._takes_many else keeps | set(range(first + 1, len(ids)))
        logits = []
        attended = []
        for cut in sorted(cuts):
            scored = max(cut - max(done, most), 0)
            result, new = self._run(cache, ids[done:cut], max(scored, 1), describe and scored > 0)
            outputs = torch.cat([outputs, new])
            done = cut
            if scored:
                logits.append(result.logits[0])
                attended += _attention(getattr(result, "attentions", None), scored, len(ids))
            if cut in keeps:
                self._keep(ids[:cut], cache if cut == len(ids) else copy.deepcopy(cache), outputs)
        if not describe:
            return Prediction(torch.cat(logits))
        context = outputs[ends[-1] - 1].expand(query.positions, -1)
        attention = torch.cat(attended) if attended else None
        return Prediction(torch.cat(logits), outputs[most:], context, attention)

    def _keep(self, ids: Ids, cache: Any, outputs: Tensor) -> None:
        size = _bytes(cache.layers) + _bytes(outputs)
        self._used += size - (self._kept[ids][2] if ids in self._kept else 0)
        self._kept[ids] = cache, outputs, size
        while self._used > self._budget and len(self._kept) > _LEAST_KEPT:
            self._used -= self._kept.popitem(last=False)[1][2]


def _attention(layers: Sequence[Tensor | None] | None, scored: int, length: int) -> list[Tensor]:
    """[scored, layers, length], if there is any. A window's weights are those of the last keys."""
    means = [layer[0, :, -scored:].mean(dim=0) for layer in layers or () if layer is not None]
    seen = max((mean.shape[1] for mean in means), default=0)
    padded = [torch.nn.functional.pad(m, (seen - m.shape[1], length - seen)) for m in means]
    return [torch.stack(padded, dim=1)] if means else []
