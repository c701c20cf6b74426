"""Any causal language model. Its keys and values are kept over the prompt and the words read."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from simultrans.models.base import Tail, Tokens
from simultrans.nmt.cache import Rows, RowStore
from simultrans.nmt.decoder import Prediction, Query
from simultrans.nmt.pretrained.general import GeneralDecoder, KeyValues
from simultrans.nmt.pretrained.snapshots import SnapshotDecoder


def causal_decoder(network: Any, cache_bytes: int) -> GeneralDecoder:
    decoder = CausalDecoder(network, cache_bytes)
    copies = not decoder.keeps_state and network._supports_default_dynamic_cache()
    return SnapshotDecoder(network, cache_bytes) if copies else decoder


class CausalDecoder(GeneralDecoder):
    def __init__(self, network: Any, cache_bytes: int) -> None:
        super().__init__(network)
        self._takes_positions = "position_ids" in inspect.signature(network.forward).parameters
        probe = Tokens.of([[0]], self.device)
        cache = DynamicCache(config=network.config)
        with self.scoring_only(probe, Tail(probe, [1])) as parts:
            state = {"cache": cache} if network._supports_default_dynamic_cache() else {}
            logits = network(probe.ids, use_cache=bool(state), **state).logits
        # A recurrent or hybrid model's state cannot be cut at a token.
        self.keeps_state = bool(cache.layers) and all(
            type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) and layer.keys is not None
            for layer in cache.layers
        )
        self.vocabulary_size = logits.shape[2]
        if self.keeps_state:
            self._key_values = KeyValues(cache)
            parts.append(self._key_values.rows(cache, probe))
        self.store = RowStore(parts, cache_bytes)  # Each token's output, then its keys and values.
        self.bytes_per_token = self.store.bytes_per_row
        self.cached_tokens = self.store.capacity // 2

    def history(self, query: Query) -> tuple[int, ...]:
        return query.source.ids + query.target

    def predict(
        self, queries: Sequence[Query], describe: bool
    ) -> list[tuple[list[int], Prediction]]:
        lengths = [len(self.history(query)) for query in queries]
        self.check_length(max(lengths))
        self.store.reserve(sum(lengths))
        past = [self._longest_stored(query) for query in queries]
        groups: dict[tuple[bool, int], list[int]] = {}
        for i, rows in enumerate(past):
            # Going on takes few positions and a read takes many; mixed, they pad badly. A model
            # that counts positions itself cannot be given padding on the left.
            goes_on = lengths[i] - len(rows) == queries[i].positions
            groups.setdefault((goes_on, 0 if self._takes_positions else len(rows)), []).append(i)
        return [
            (group, self._decode([queries[i] for i in group], [past[i] for i in group], describe))
            for group in groups.values()
        ]

    def _longest_stored(self, query: Query) -> Rows:
        ids = self.history(query)
        most = len(ids) - query.positions
        cuts = (most, *reversed(query.source.turns + query.source.ends)) if self.keeps_state else ()
        return next(filter(None, (self.store.find(ids[:n]) for n in cuts if n <= most)), [])

    def _decode(self, queries: list[Query], past: list[Rows], describe: bool) -> Prediction:
        texts = list(map(self.history, queries))
        kept = list(map(len, past))
        tokens = Tokens.of([ids[n:] for ids, n in zip(texts, kept, strict=True)], self.device)
        tail = Tail(tokens, [query.positions for query in queries])
        cache = DynamicCache()
        if any(past):
            cache = self._key_values.cache(*self.store.gather(past, slice(1, 2), left=True))
        seen = np.hstack([self.mask(kept, left=True), self.mask(tokens.sizes.tolist())])
        inputs = {"attention_mask": self.tensor(seen), "use_cache": self.keeps_state}
        inputs |= {"cache": cache} if self.keeps_state else {}
        inputs |= {"output_attentions": True} if describe else {}
        if self._takes_positions:
            inputs["position_ids"] = self.tensor(seen.cumsum(axis=1)[:, max(kept) :] - 1)
        parts = []
        with (
            self._head.register_forward_pre_hook(lambda _, x: parts.append(tokens.pack(x[0]))),
            self.scoring_only(tokens, tail) as outputs,
        ):
            result = self.network(tokens.ids, **inputs)
        if self.keeps_state:
            parts.append(self._key_values.rows(cache, tokens))
        stored = self.store.append(past, tokens.sizes.tolist(), parts)
        for query, ids, rows in zip(queries, texts, stored, strict=True):
            ends = query.source.ends
            scored = range(len(ids) - query.positions + 1, len(ids) + 1)
            for cut in {ends[0], ends[-1], *query.source.turns, *scored} - {0}:
                self.store.name(ids[:cut], rows[:cut])
        if not describe:
            return Prediction(result.logits[0])

        owners = self.owners(queries)
        last_words = [[stored[i][queries[i].source.ends[-1] - 1]] for i in owners]
        (context,) = self.store.gather(last_words, slice(1), left=False)
        attention = self.attention(getattr(result, "attentions", None), tokens, tail)
        if attention is not None:  # Each row's padding is moved from its left to its right.
            shifts = np.array([max(kept) - kept[i] for i in owners])[:, None, None]
            columns = self.tensor((np.arange(seen.shape[1]) + shifts) % seen.shape[1])
            attention = attention.gather(2, columns.expand_as(attention))
        return Prediction(result.logits[0], outputs[0], context[:, 0], attention)
