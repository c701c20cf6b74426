"""Our own networks, whose state is explicit. Converted T5 and Marian models run here too."""

from collections.abc import Hashable, Sequence
from itertools import accumulate, chain

import numpy as np

from simultrans.data.tokenizers import BOS, EOS, WORD_START, Tokenizer
from simultrans.models.base import Seq2Seq, Tail, Tokens, on_device, padded
from simultrans.models.transformer import Transformer
from simultrans.nmt.cache import Rows, RowStore
from simultrans.nmt.codec import END, Codec, SourceTokens
from simultrans.nmt.decoder import Decoder, Prediction, Query
from simultrans.nmt.model import ModelInfo, TranslationModel


class NativeCodec(Codec):
    def __init__(self, source: Tokenizer, target: Tokenizer) -> None:
        self.source_unit = source.unit
        self.target_unit = target.unit
        self.start = (BOS,)
        self.unwritable = target.unwritable()
        self._source = source
        self.target = target
        super().__init__([piece.replace(WORD_START, " ") for piece in target.pieces], [EOS])

    def _encode_source(self, words: tuple[str, ...]) -> SourceTokens:
        tokens = [self._source.encode_word(word) for word in words if word != END]
        ids = tuple(chain(*tokens, (EOS,) if words[-1] == END else ()))
        return SourceTokens(ids, tuple(accumulate(map(len, tokens), initial=0)))

    def labels(self, translation: str) -> list[int]:
        return [*self.target.encode(translation), EOS]

    def _spell(self, tokens: tuple[int, ...]) -> str:
        return self.target.decode_word(tokens)


class NativeDecoder(Decoder):
    """Every row of a batch may stand at a different position."""

    def __init__(self, network: Seq2Seq, cache_bytes: int) -> None:
        self.network = network
        self.device = network.device
        self.embeddings = network.target_embedding.weight
        self._reads_source = network.decoder_state_reads_source
        self.follows_path = network.causal and self._reads_source
        self.redecodes = self._reads_source and not network.causal

        probe = Tokens.of([[0]], self.device)
        memory, state = network.encode(probe)
        decoded = network.decode(probe, network.memory(probe), probe.lengths[:, None])
        self._memory_parts = slice(network.unused_memory, len(memory))
        self._state_parts = slice(len(memory), None)
        self.sources = RowStore(memory + state, cache_bytes // 2)
        self.targets = RowStore(decoded.state, cache_bytes // 2)
        self.bytes_per_token = self.sources.bytes_per_row
        self.cached_tokens = min(self.sources.capacity, self.targets.capacity)
        self.vocabulary_size = network.logits(decoded.output).shape[1]

    def predict(
        self, queries: Sequence[Query], describe: bool
    ) -> list[tuple[list[int], Prediction]]:
        memory = self._encode([query.source for query in queries])
        self.targets.reserve(sum([len(query.target) for query in queries]))
        past = [self.targets.find(self._key(query, query.positions)) for query in queries]
        # Going on takes one position and starting over takes many; mixed, they pad badly.
        groups: tuple[list[int], list[int]] = ([], [])
        for i, rows in enumerate(past):
            groups[len(queries[i].target) - len(rows) > 1].append(i)
        passes = []
        for group in filter(None, groups):
            chosen = [queries[i] for i in group]
            states = [past[i] for i in group], [memory[i] for i in group]
            passes.append((group, self._decode(chosen, *states, describe)))
        return passes

    def _key(self, query: Query, back: int) -> Hashable:
        """Of the decoder's state once it has taken all but the last `back` target tokens."""
        source, target, path, _ = query
        if not back:
            return (source.ids, target, path) if self._reads_source else target
        length = len(target) - back
        if not self._reads_source:
            return target[:length]
        if not (self.follows_path and length):
            return source.ids, target[:length], path[:length]
        return source.ids[: path[length - 1]], target[:length], path[: length - 1]

    def _tokens(
        self, new: Sequence[Sequence[int]], past: Sequence[Rows], store: RowStore, parts: slice
    ) -> Tokens:
        if not any(past):
            return Tokens.of(new, self.device)
        start = on_device(np.array(list(map(len, past))), self.device)
        if self.network.recurrent:
            past = [rows[-1:] for rows in past]
        return Tokens.of(new, self.device, store.gather(past, parts, left=True), start)

    def _encode(self, sources: list[SourceTokens]) -> list[Rows]:
        """The memory rows of each source."""
        store = self.sources
        reserved = 0
        while True:  # Making room for the missing ones can push out others.
            found = [store.find(source.ids) for source in sources]
            missing = list(
                {s.ids: s for s, rows in zip(sources, found, strict=True) if not rows}.values()
            )
            if (needed := sum(len(source.ids) for source in missing)) <= reserved:
                break
            store.reserve(reserved := needed)
        if not missing:
            return found
        past = [self._longest_encoded(source) for source in missing]
        new = [source.ids[len(rows) :] for source, rows in zip(missing, past, strict=True)]
        tokens = self._tokens(new, past, store, self._state_parts)
        if isinstance(self.network, Transformer) and any(min(ids) < 0 for ids in new):
            memory, state = self.network.encode(tokens, self.ending)
        else:
            memory, state = self.network.encode(tokens)
        added = store.append(past, list(map(len, new)), memory + state)
        for source, rows in zip(missing, added, strict=True):
            store.name(source.ids, rows)
        return [rows or store.find(s.ids) for s, rows in zip(sources, found, strict=True)]

    def _longest_encoded(self, source: SourceTokens) -> Rows:
        ends = reversed(source.ends) if self.network.causal else ()
        return next(filter(None, (self.sources.find(source.ids[:end]) for end in ends)), [])

    def _decode(
        self, queries: list[Query], past: list[Rows], memory: list[Rows], describe: bool
    ) -> Prediction:
        new = [query.target[len(rows) :] for query, rows in zip(queries, past, strict=True)]
        tokens = self._tokens(new, past, self.targets, slice(None))
        if self.follows_path and tokens.ids.shape[1] > 1:
            seen = [
                (*query.path[len(rows) :], len(query.source.ids))
                for query, rows in zip(queries, past, strict=True)
            ]
            visible = padded(seen, self.device)
        else:
            visible = on_device(np.array(list(map(len, memory)))[:, None], self.device)
        parts = self.sources.gather(memory, self._memory_parts, left=False)
        tail = Tail(tokens, [query.positions for query in queries])
        output, state, attention = self.network.decode(tokens, parts, visible, tail, describe)

        stored = self.targets.append(past, list(map(len, new)), state)
        for query, rows in zip(queries, stored, strict=True):
            self.targets.name(self._key(query, 0), rows)
            for back in range(1, query.positions):
                self.targets.name(self._key(query, back), rows[:-back])
        logits = self.network.logits(output)
        if not describe:
            return Prediction(logits)
        last_words = [
            [rows[query.source.ends[-1] - 1]]
            for query, rows in zip(queries, memory, strict=True)
            for _ in range(query.positions)
        ]
        (context,) = self.sources.gather(last_words, slice(1), left=False)
        return Prediction(logits, output, context[:, 0], attention)


def native_model(
    network: Seq2Seq, source: Tokenizer, target: Tokenizer, name: str = "", fingerprint: str = ""
) -> TranslationModel:
    """Join one of our own networks with its two tokenisers."""
    pair = f"{source.language}-{target.language}"
    sizes = (network.dim, network.target_embedding.embedding_dim)
    info = ModelInfo(name, pair, fingerprint, source.unit, target.unit, *sizes)
    return TranslationModel(network, NativeCodec(source, target), info, NativeDecoder)
