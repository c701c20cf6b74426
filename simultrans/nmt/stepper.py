"""One decoder step for a batch of prefixes: batching, and what the scores say of the next word."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from simultrans.models.base import on_device
from simultrans.models.hardware import batch_bytes
from simultrans.nmt.codec import CLAUSE_MARKS, SENTENCE_MARKS, Codec
from simultrans.nmt.decoder import Decoder, Prediction, Query, processed
from simultrans.nmt.interface import END, Readout

_CPU_PADDING = 1000  # Tokens of padding that cost a CPU about as much as one more batch.
TOP_TOKENS = 8
# By whether anything is written and whether the source has ended: a row of the barred tokens.
_SITUATIONS = {(False, False): 0, (False, True): 1, (True, False): 2, (True, True): 3}
_NUMBERS = 11  # The fields of a Step that come before `focus`.

# Source words, target tokens, and their reads (empty where the state does not depend on them).
Prefix = tuple[tuple[str, ...], tuple[int, ...], tuple[int, ...]]


class Step(NamedTuple):
    best: int  # The likeliest next token.
    word_start: int  # The likeliest one that may begin a word here.
    # The rest cost more, and are known only if the step was to be described.
    best_probability: float = 1.0
    probability: float = 1.0  # The word start's.
    margin: float = 0.0
    entropy: float = 0.0
    end_probability: float = 0.0
    last_word_attention: float = 0.0  # These four are as in Scalars.
    previous_word_attention: float = 0.0
    other_attention: float = 0.0
    attention_distance: float = 0.0
    focus: list[float] | None = None  # For each layer, the source token that it attends to most.
    contexts: bytes | None = None  # The encoder's and the decoder's, as float16.
    top_tokens: Mapping[int, float] | None = None  # Each with its probability over the best one's.


def unit_scale(vectors: Tensor) -> Tensor:
    """Models differ a hundredfold in scale, and a policy network should not have to."""
    return functional.rms_norm(vectors.float(), vectors.shape[-1:], eps=1e-8).half()


class Stepper:
    def __init__(self, codec: Codec, decoder: Decoder, dim: int) -> None:
        self.codec = codec
        self.decoder = decoder
        self.device = decoder.device
        self._dim = dim
        budget = batch_bytes(self.device)
        size = decoder.vocabulary_size
        self._batch_tokens = budget // decoder.bytes_per_token
        self._batch_positions = max(1, budget // (3 * 4 * size))  # Scores are copied twice.

        def mask(tokens: Iterable[int]) -> np.ndarray:
            return np.isin(np.arange(size), list(tokens))

        def spelling(marks: frozenset[str]) -> np.ndarray:
            return mask(t for t, piece in enumerate(codec.pieces) if piece in marks)

        writable = (np.arange(size) < len(codec.pieces)) & ~mask(codec.unwritable)
        stops = mask(codec.stops)
        # A mark that belonged on a word already emitted may still follow it, as a word of its own.
        opens = mask(np.flatnonzero(codec.opens)) | spelling(CLAUSE_MARKS)
        # Rows: nothing written or something, each with the source open or ended.
        allowed = np.stack(
            [
                ~mask(codec.end_tokens | codec.last_pieces),
                np.ones(size, bool),
                opens & ~stops,
                opens | stops | spelling(SENTENCE_MARKS),
            ]
        )
        barred = np.where(allowed & writable, 0.0, -np.inf).astype(np.float32)
        self._barred = on_device(barred, self.device)
        self._unwritable = on_device(np.flatnonzero(~writable), self.device)
        self._stops = on_device(np.flatnonzero(stops), self.device)

    def step(self, wanted: Mapping[Prefix, int], readout: Readout) -> dict[Prefix, Step]:
        """The steps after the last so many tokens of each prefix. The device is waited for once."""
        prefixes, tables = self.compute(wanted, readout)
        table = torch.cat(tables).cpu().numpy()
        tokens = table[:, :2].astype(np.int64).tolist()
        if readout == Readout.TOKENS:
            return {prefix: Step(*row) for prefix, row in zip(prefixes, tokens, strict=True)}
        if readout == Readout.TOP_TOKENS:
            ids, shares = np.split(table[:, 2:], 2, axis=1)
            top_tokens = map(dict, map(zip, ids.astype(np.int64).tolist(), shares.tolist()))
            return {
                p: Step(t[0], t[1], top_tokens=r)
                for p, t, r in zip(prefixes, tokens, top_tokens, strict=True)
            }
        cut = table.shape[1]
        if readout == Readout.STATES:
            cut -= 2 * self._dim
        contexts = (
            [row.tobytes() for row in table[:, cut:].astype(np.float16)]
            if cut < table.shape[1]
            else repeat(None)
        )
        numbers = table[:, 2:_NUMBERS].tolist()
        focus = table[:, _NUMBERS:cut].tolist()
        rows = zip(prefixes, tokens, numbers, focus, contexts, strict=False)
        return {p: tuple.__new__(Step, (*t, *n, f, c, None)) for p, t, n, f, c in rows}

    def compute(
        self, wanted: Mapping[Prefix, int], readout: Readout
    ) -> tuple[list[Prefix], list[Tensor]]:
        """Each position's prefix, and tables on the device with a row for each."""
        done: list[Prefix] = []
        tables = []
        for batch in self._batches(wanted):
            queries = [query for _, query in batch]
            for group, prediction in self.decoder.predict(
                queries, readout in (Readout.DESCRIPTION, Readout.STATES)
            ):
                rows = [batch[i] for i in group]
                if len(rows) < len(prediction.logits):
                    rows = [earlier for row in rows for earlier in _positions(*row)]
                tables.append(self._read_out(rows, prediction, readout))
                done += [prefix for prefix, _ in rows]
        return done, tables

    def query(self, prefix: Prefix, positions: int = 1) -> Query:
        words, target, reads = prefix
        source = self.codec.source(words)
        path = tuple(map((*source.ends, len(source.ids)).__getitem__, reads)) if reads else ()
        return Query(source, self.codec.start + target, path, positions)

    def _batches(self, wanted: Mapping[Prefix, int]) -> Iterator[list[tuple[Prefix, Query]]]:
        pairs = [(prefix, self.query(prefix, count)) for prefix, count in wanted.items()]
        widths = [max(len(query.source.ids), len(query.target)) for _, query in pairs]
        most_padding = _CPU_PADDING if self.device.type == "cpu" else self._batch_tokens
        batch: list[tuple[Prefix, Query]] = []
        real = positions = 0
        for i in sorted(range(len(pairs)), key=widths.__getitem__):
            area = len(batch) * widths[i]
            full = area + widths[i] > self._batch_tokens or positions >= self._batch_positions
            if batch and (full or area - real > most_padding):
                yield batch
                batch = []
                real = 0
                positions = 0
            batch.append(pairs[i])
            real = real + widths[i]
            positions = positions + pairs[i][1].positions
        yield batch

    def _read_out(
        self, rows: list[tuple[Prefix, Query]], prediction: Prediction, readout: Readout
    ) -> Tensor:
        logits = processed(self.codec, self.decoder, (q for _, q in rows), prediction.logits)
        has_text = self.codec.has_text
        situations = [
            _SITUATIONS[has_text(target), words[-1] == END] for (words, target, _), _ in rows
        ]
        if prediction.output is None or prediction.context is None:
            top, best = _largest(logits.index_fill_(1, self._unwritable, -torch.inf))
            top_tokens = []
            if readout == Readout.TOP_TOKENS:
                values, ids = logits.topk(TOP_TOKENS, dim=1)
                top_tokens = [ids, (values - top).exp()]
            _, word_start = _largest(self._bar(logits, situations))
            return torch.cat([column.float() for column in (best, word_start, *top_tokens)], dim=1)

        chances = logits.softmax(dim=1)
        log_sum = logits.amax(dim=1, keepdim=True) - chances.amax(dim=1, keepdim=True).log()
        # A processor's minus infinity would make the product NaN.
        finite = logits.clamp(min=-1e4) if self.codec.processors else logits
        entropy = log_sum - (chances[:, None] @ finite[:, :, None])[:, 0]
        top, best = _largest(logits.index_fill_(1, self._unwritable, -torch.inf))
        first, word_start = _largest(self._bar(logits, situations))
        second = logits.scatter_(1, word_start, -torch.inf).amax(dim=1, keepdim=True)
        likeliest = (torch.cat([top, first, second], dim=1) - log_sum).exp()
        ends = [query.source.ends for _, query in rows]
        bounds = np.array([(e[0], e[max(len(e) - 3, 0)], e[-2], e[-1]) for e in ends])
        attended, focus = _describe_attention(prediction.attention, on_device(bounds, self.device))
        columns = [
            best,
            word_start,
            likeliest[:, :2],
            likeliest[:, 1:2] - likeliest[:, 2:],
            entropy,
            chances.index_select(1, self._stops).sum(dim=1, keepdim=True),
            attended,
            focus,
        ]
        if readout == Readout.STATES:
            columns += [unit_scale(prediction.context), unit_scale(prediction.output)]
        return torch.cat([column.float() for column in columns], dim=1)

    def _bar(self, logits: Tensor, situations: list[int]) -> Tensor:
        """In place: minus infinity for each token that cannot begin a word here."""
        usual = max(set(situations), key=situations.count)
        others = [row for row, situation in enumerate(situations) if situation != usual]
        if not others:
            return logits.add_(self._barred[usual])
        rows, kinds = on_device(np.array([others, [situations[i] for i in others]]), self.device)
        unusual = logits.index_select(0, rows) + self._barred.index_select(0, kinds)
        return logits.add_(self._barred[usual]).index_copy_(0, rows, unusual)


def _positions(prefix: Prefix, query: Query) -> list[tuple[Prefix, Query]]:
    """The prefix at each position that the query wants, shortest first."""
    words, target, reads = prefix
    earlier = [
        ((words, target[:-back], reads[:-back]), query._replace(target=query.target[:-back]))
        for back in range(query.positions - 1, 0, -1)
    ]
    return [*earlier, (prefix, query)]


def _largest(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's largest value and its column, as [N, 1]. On a CPU, NumPy finds them far faster."""
    if not scores.is_cpu:
        return scores.max(dim=1, keepdim=True)
    columns = torch.from_numpy(scores.numpy().argmax(axis=1, keepdims=True))
    return scores.gather(1, columns), columns


def _describe_attention(layers: Tensor | None, bounds: Tensor) -> tuple[Tensor, Tensor]:
    """layers: [N, layers, S].  bounds: [N, 4], where the words, the last two and the last one
    begin, and where they end.  Returns the attention fields of a Step: [N, 4] and [N, layers]."""
    if layers is None:
        return torch.zeros_like(bounds), bounds[:, :0]
    attention = layers.float().mean(dim=1)
    before = functional.pad(attention.cumsum(dim=1), (1, 0)).gather(1, bounds)
    on_words = (before[:, 3] - before[:, 0]).clamp(min=1e-6)
    position = torch.arange(attention.shape[1], device=attention.device)
    in_words = (position >= bounds[:, :1]) & (position < bounds[:, 3:])
    distance = (
        (attention * (bounds[:, 3:] - 1 - position) * in_words).sum(dim=1) / on_words
    ).log1p()
    last = before[:, 3] - before[:, 2]
    previous = before[:, 2] - before[:, 1]
    shares = torch.stack([last / on_words, previous / on_words, 1 - on_words, distance], dim=1)
    return shares, (layers * in_words[:, None]).argmax(dim=2)
