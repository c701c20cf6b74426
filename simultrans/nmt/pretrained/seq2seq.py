"""Any transformers encoder-decoder, through its own forward pass."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache

from simultrans.models.base import Tail, Tokens
from simultrans.nmt.cache import Rows, RowStore
from simultrans.nmt.decoder import Prediction, Query
from simultrans.nmt.pretrained.general import GeneralDecoder, KeyValues

# These models want all rows of a pass to start at one position. A row decodes this many tokens
# again, at most, to join others.
_REDONE_TOKENS = 6


class Seq2SeqDecoder(GeneralDecoder):
    def __init__(self, network: Any, cache_bytes: int) -> None:
        super().__init__(network)
        probe = Tokens.of([[0]], self.device)
        cache = _empty_cache()
        encoded = network.get_encoder()(input_ids=probe.ids)
        self._encoder_output = type(encoded)
        result = network(
            encoder_outputs=encoded,
            decoder_input_ids=probe.ids,
            cache=cache,
            use_cache=True,
        )
        self.vocabulary_size = result.logits.shape[2]
        self._own = KeyValues(cache.self_attention_cache)
        self._cross = KeyValues(cache.cross_attention_cache)
        memory = [
            encoded.last_hidden_state[0],
            self._cross.rows(cache.cross_attention_cache, probe),
        ]
        self.sources = RowStore(memory, cache_bytes // 2)
        self.targets = RowStore(
            [self._own.rows(cache.self_attention_cache, probe)], cache_bytes // 2
        )
        self.bytes_per_token = self.sources.bytes_per_row
        self.cached_tokens = min(self.sources.capacity, self.targets.capacity)

    def predict(
        self, queries: Sequence[Query], describe: bool
    ) -> list[tuple[list[int], Prediction]]:
        self.check_length(max(max(len(q.source.ids), len(q.target)) for q in queries))
        self.sources.reserve(sum(len(q.source.ids) for q in queries if not self._memory(q)))
        self.targets.reserve(sum(len(query.target) for query in queries))
        stored = [i for i, query in enumerate(queries) if self._memory(query)]
        past = {i: self.targets.find(_key(queries[i], queries[i].positions)) for i in stored}
        groups: list[list[int]] = []
        for i in sorted(stored, key=lambda i: len(past[i])):
            if not groups or len(past[i]) - len(past[groups[-1][0]]) > _REDONE_TOKENS:
                groups.append([])
            groups[-1].append(i)
        passes = []
        for group in groups:
            shared = [past[i][: len(past[group[0]])] for i in group]
            passes.append((group, self._decode([queries[i] for i in group], shared, describe)))
        if fresh := [i for i in range(len(queries)) if i not in past]:
            passes.append((fresh, self._decode([queries[i] for i in fresh], None, describe)))
        return passes

    def _memory(self, query: Query) -> Rows:
        return self.sources.find(query.source.ids)

    def _padding_mask(self, source: Tokens) -> Tensor:
        """Additive where the model takes that, as it would read a plain one back to the host."""
        mask = self.tensor(self.mask(source.sizes.tolist()))
        if not self.network._supports_sdpa:
            return mask
        dtype = self.embeddings.dtype
        return (1 - mask).to(dtype)[:, None, None] * torch.finfo(dtype).min

    def _decode(self, queries: list[Query], past: list[Rows] | None, describe: bool) -> Prediction:
        """With no `past`, the sources have yet to be encoded."""
        source = Tokens.of([query.source.ids for query in queries], self.device)
        mask = self._padding_mask(source)
        cache = _empty_cache()
        if past is None:
            with self.reading_ending():
                hidden = self.network.get_encoder()(input_ids=source.ids, attention_mask=mask)[0]
        else:
            hidden, cross = self.sources.gather(
                list(map(self._memory, queries)), slice(None), False
            )
            own = cache.self_attention_cache
            if past[0]:
                own = self._own.cache(*self.targets.gather(past, slice(None), left=False))
            cache = EncoderDecoderCache(own, self._cross.cache(cross))
        done = len(past[0]) if past else 0
        tokens = Tokens.of([query.target[done:] for query in queries], self.device)
        tail = Tail(tokens, [query.positions for query in queries])
        with self.scoring_only(tokens, tail) as outputs:
            result = self.network(
                encoder_outputs=self._encoder_output(last_hidden_state=hidden),
                attention_mask=mask,
                decoder_input_ids=tokens.ids,
                cache=cache,
                use_cache=True,
                output_attentions=describe,
            )
        nothing: list[Rows] = [[]] * len(queries)
        if past is None:
            parts = [source.pack(hidden), self._cross.rows(cache.cross_attention_cache, source)]
            self.sources.reserve(len(parts[0]))
            added = self.sources.append(nothing, source.sizes.tolist(), parts)
            for query, rows in zip(queries, added, strict=True):
                self.sources.name(query.source.ids, rows)
        state = [self._own.rows(cache.self_attention_cache, tokens)]
        added = self.targets.append(past or nothing, tokens.sizes.tolist(), state)
        for query, rows in zip(queries, added, strict=True):
            for back in range(query.positions):
                self.targets.name(_key(query, back), rows[: len(rows) - back])
        if not describe:
            return Prediction(result.logits[0])
        owners = self.owners(queries)
        last_words = [queries[i].source.ends[-1] - 1 for i in owners]
        context = hidden[self.tensor(owners), self.tensor(last_words)]
        attention = self.attention(result.cross_attentions, tokens, tail)
        return Prediction(result.logits[0], outputs[0], context, attention)


def _empty_cache() -> Any:
    return EncoderDecoderCache(DynamicCache(), DynamicCache())


def _key(query: Query, back: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return query.source.ids, query.target[: len(query.target) - back]
