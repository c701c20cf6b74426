"""One decoder step for a batch of prefixes, redoing as little earlier work as the model allows."""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from simultrans.data.tokenizers import WORD_START
from simultrans.models.base import Tokens, padded
from simultrans.nmt.cache import RowStore
from simultrans.nmt.interface import END
from simultrans.nmt.model import TranslationModel

SENTENCE_MARKS = frozenset(".!?")
CLAUSE_MARKS = frozenset(",;:")
_BATCH_BYTES = 96 << 20
_CPU_PADDING = 1000  # Tokens of padding that cost a CPU about as much as one more batch.

# Source words, target tokens, and their reads (empty where the state does not depend on them).
Prefix = tuple[tuple[str, ...], tuple[int, ...], tuple[int, ...]]


class Step(NamedTuple):
    best: int  # The likeliest next token.
    word_start: int  # The likeliest one that may begin a word here.
    best_probability: float
    probability: float  # The word start's.
    margin: float
    entropy: float
    end_probability: float
    attention: tuple[float, float, float, float]  # As in Scalars.
    contexts: bytes  # The encoder's and the decoder's, as float16.


def unit_scale(vectors: Tensor) -> np.ndarray:
    """Models differ a hundredfold in scale, and a policy network should not have to."""
    return functional.rms_norm(vectors, vectors.shape[-1:], eps=1e-8).half().cpu().numpy()


class Stepper:
    def __init__(self, model: TranslationModel, cache_bytes: int) -> None:
        self.model, self.network, self.vocabulary = model, model.network, model.vocabulary
        self.device = self.network.device
        # A causal encoder lets earlier decoder positions keep the source that they saw.
        self.follows_path = self.network.causal and self.network.decoder_state_reads_source
        self._tokenise = lru_cache(4096)(self._tokenise_source)

        probe = Tokens.of([[self.vocabulary.start]], self.device)
        memory, state = self.network.encode(probe)
        decoded = self.network.decode(probe, [m[None] for m in memory], probe.lengths[:, None])
        self._memory_parts, self._state_parts = slice(len(memory)), slice(len(memory), None)
        widths = [[part.shape[1] for part in parts] for parts in (memory + state, decoded.state)]
        self.sources, self.targets = (RowStore(w, cache_bytes // 2, self.device) for w in widths)
        self._batch_tokens = _BATCH_BYTES // (4 * sum(widths[0]))
        self._masks(self.network.logits(decoded.output).shape[1])

    def _masks(self, size: int) -> None:
        vocabulary = self.vocabulary
        pieces = [*vocabulary.pieces, *[""] * size][:size]
        writable = torch.arange(size) < len(vocabulary.pieces)
        writable[list(vocabulary.unwritable)] = False
        ends = torch.arange(size) == vocabulary.end
        # A mark that belonged on a word already emitted may still follow it, as a word of its own.
        opens = torch.tensor([p.startswith(WORD_START) or p in CLAUSE_MARKS for p in pieces])
        closes = torch.tensor([piece in SENTENCE_MARKS for piece in pieces])
        # Rows: nothing written or something, each with the source open or ended.
        allowed = torch.stack([~ends, torch.ones_like(ends), opens & ~ends, opens | closes | ends])
        self._unwritable = (~writable).nonzero()[:, 0].to(self.device)
        self._barred = torch.where(allowed & writable, 0.0, -torch.inf).to(self.device)

    def _tokenise_source(self, source: tuple[str, ...]) -> tuple[list[int], list[int]]:
        """The tokens, and how many of them there are after 0, 1, 2... elements of `source`."""
        vocabulary = self.vocabulary
        words = [[vocabulary.source_end] if w == END else vocabulary.encode_word(w) for w in source]
        tokens = [*vocabulary.prompt, *(token for word in words for token in word)]
        if self.model.closes_prefixes and source[-1] != END:
            tokens.append(vocabulary.source_end)
        return tokens, list(accumulate(map(len, words), initial=len(vocabulary.prompt)))

    def step(self, prefixes: Sequence[Prefix]) -> dict[Prefix, Step]:
        steps: dict[Prefix, Step] = {}
        for batch in self._batches(prefixes):
            memory = self._encode(list(dict.fromkeys(source for source, _, _ in batch)))
            self.targets.reserve(sum(len(target) + 1 for _, target, _ in batch))
            past = {prefix: self._past(prefix) for prefix in batch}
            # Carrying on takes one position and starting over takes many; mixed, they pad badly.
            groups = [[p for p in batch if bool(past[p]) == resumes] for resumes in (True, False)]
            decoded = [
                self._decode(group, [past[p] for p in group], [memory[p[0]] for p in group])
                for group in groups
                if group
            ]
            batch = groups[0] + groups[1]
            contexts, output, attention = map(torch.cat, zip(*decoded, strict=True))
            steps.update(
                zip(batch, self._read_out(batch, contexts, output, attention), strict=True)
            )
        return steps

    def _batches(self, prefixes: Sequence[Prefix]) -> Iterator[list[Prefix]]:
        sizes = {p: max(len(self._tokenise(p[0])[0]), len(p[1]) + 1) for p in prefixes}
        batch: list[Prefix] = []
        real, most_padding = 0, _CPU_PADDING if self.device.type == "cpu" else self._batch_tokens
        for prefix in sorted(sizes, key=sizes.__getitem__):
            width = sizes[prefix]
            full = (len(batch) + 1) * width > self._batch_tokens
            if batch and (full or len(batch) * width - real > most_padding):
                yield batch
                batch, real = [], 0
            batch.append(prefix)
            real += width
        yield batch

    def _tokens(
        self, new: Sequence[Sequence[int]], past: list[list[int]], store: RowStore, parts: slice
    ) -> Tokens:
        if not any(past):
            return Tokens.of(new, self.device)
        start = torch.tensor([len(rows) for rows in past], device=self.device)
        if self.network.recurrent:
            past = [rows[-1:] for rows in past]
        return Tokens.of(new, self.device, store.gather(past, parts, left=True), start)

    def _encode(self, sources: list[tuple[str, ...]]) -> dict[tuple[str, ...], list[int]]:
        """The memory rows of each source."""
        self.sources.reserve(sum(len(self._tokenise(source)[0]) for source in sources))
        found = {source: rows for source in sources if (rows := self.sources.find(source))}
        if missing := [source for source in sources if source not in found]:
            past = [self._longest_encoded(s) if self.network.causal else [] for s in missing]
            new = [self._tokenise(s)[0][len(rows) :] for s, rows in zip(missing, past, strict=True)]
            tokens = self._tokens(new, past, self.sources, self._state_parts)
            memory, state = self.network.encode(tokens)
            rows_of = self.sources.append(missing, past, list(map(len, new)), memory + state)
            found.update(zip(missing, rows_of, strict=True))
        return found

    def _longest_encoded(self, source: tuple[str, ...]) -> list[int]:
        earlier = (self.sources.find(source[:n]) for n in range(len(source) - 1, 0, -1))
        return next(filter(None, earlier), [])

    def _state_key(self, prefix: Prefix) -> Hashable:
        return prefix if self.network.decoder_state_reads_source else prefix[1]

    def _past(self, prefix: Prefix) -> list[int]:
        """The decoder's rows for every position but the one to compute, if they are stored."""
        source, target, reads = prefix
        if not target:
            return []
        parent = (source[: reads[-1]] if reads else source, target[:-1], reads[:-1])
        return self.targets.find(self._state_key(parent)) or []

    def _decode(
        self, prefixes: list[Prefix], past: list[list[int]], memory: list[list[int]]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each prefix: the encoder's context, the decoder's output, and attention features."""
        new, visible, marks = [], [], []
        for (source, target, reads), rows in zip(prefixes, past, strict=True):
            source_tokens, ends = self._tokenise(source)
            new.append(target[-1:] if rows else (self.vocabulary.start, *target))
            earlier = [] if rows else [ends[read] for read in reads]
            visible.append(earlier + [len(source_tokens)] * (len(new[-1]) - len(earlier)))
            words = len(source) - (source[-1] == END)
            marks.append((ends[0], ends[max(words - 2, 0)], ends[words - 1], ends[words]))
        tokens = self._tokens(new, past, self.targets, slice(None))
        parts = self.sources.gather(memory, self._memory_parts, left=False)
        output, state, attention = self.network.decode(tokens, parts, padded(visible, self.device))
        assert attention is not None
        keys = [self._state_key(prefix) for prefix in prefixes]
        self.targets.append(keys, past, list(map(len, new)), state)
        each, bounds = torch.arange(len(new), device=self.device), padded(marks, self.device)
        return (
            parts[0][each, bounds[:, 3] - 1],
            output[tokens.lengths.cumsum(0) - 1],
            _describe_attention(attention[each, tokens.lengths - 1], bounds),
        )

    def _read_out(
        self, prefixes: list[Prefix], contexts: Tensor, output: Tensor, attention: Tensor
    ) -> list[Step]:
        logits = self.network.logits(output)
        chances = logits.softmax(dim=1)
        situations = [2 * bool(target) + (source[-1] == END) for source, target, _ in prefixes]
        expected = torch.linalg.vecdot(chances, logits)
        log_sum = logits.amax(dim=1) - chances.amax(dim=1).log()
        top, best = _largest(logits.index_fill_(1, self._unwritable, -torch.inf))
        logits += self._barred.index_select(0, torch.tensor(situations, device=self.device))
        first, word_start = _largest(logits)
        second = logits.scatter_(1, word_start, -torch.inf).amax(dim=1, keepdim=True)
        likeliest = (torch.cat([top, first, second], dim=1) - log_sum[:, None]).exp()
        columns = (
            best[:, 0],
            word_start[:, 0],
            likeliest[:, 0],
            likeliest[:, 1],
            likeliest[:, 1] - likeliest[:, 2],
            log_sum - expected,
            chances[:, self.vocabulary.end],
        )
        vectors = unit_scale(torch.stack([contexts, output], dim=1))
        return list(
            map(
                Step._make,
                zip(
                    *(column.tolist() for column in columns),
                    map(tuple, attention.tolist()),
                    (row.tobytes() for row in vectors),
                    strict=True,
                ),
            )
        )


def _largest(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's largest value and its column, as [B, 1]. On a CPU, NumPy finds them far faster."""
    if not scores.is_cpu:
        return scores.max(dim=1, keepdim=True)
    columns = torch.from_numpy(scores.numpy().argmax(axis=1, keepdims=True))
    return scores.gather(1, columns), columns


def _describe_attention(attention: Tensor, bounds: Tensor) -> Tensor:
    """attention: [B, S].  bounds: [B, 4], where the words, the last two and the last one begin,
    and where they end.  Returns [B, 4]: the attention fields of Scalars."""
    before = functional.pad(attention.cumsum(dim=1), (1, 0)).gather(1, bounds)
    on_words = (before[:, 3] - before[:, 0]).clamp(min=1e-6)
    position = torch.arange(attention.shape[1], device=attention.device)
    back = (bounds[:, 3:] - 1 - position).clamp(min=0) * (position >= bounds[:, :1])
    distance = ((attention * back).sum(dim=1) / on_words).log1p()
    last, previous = before[:, 3] - before[:, 2], before[:, 2] - before[:, 1]
    return torch.stack([last / on_words, previous / on_words, 1 - on_words, distance], dim=1)
