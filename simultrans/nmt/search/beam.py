"""Whole-sentence decoding: greedy, sampled and beam."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from simultrans.models.base import Seq2Seq, Tokens
from simultrans.nmt.codec import SourceTokens
from simultrans.nmt.decoder import Query, processed
from simultrans.nmt.model import TranslationModel

_ROWS_PER_BATCH = 128
_NO_CAP = 1 << 30
_COLDEST = 1e-20  # Any lower temperature is greedy too, and would be 0 in float32.
_CACHE_BYTES = 512 << 20


class Hypothesis(NamedTuple):
    tokens: list[int]  # Without the end token.
    log_probability: float  # With it.
    capped: bool  # Whether the end token was forced.

    @property
    def score(self) -> float:
        return self.log_probability / (len(self.tokens) + 1)


class _Beam(ABC):
    """Translations in progress, whose rows can be dropped or repeated between steps."""

    def __init__(self, model: TranslationModel, sources: Sequence[Sequence[int]], cap: int) -> None:
        self.codec = model.codec
        self.cap = cap
        self.device = model.network.device
        self.visible = torch.tensor(list(map(len, sources)), device=self.device)
        self.tokens = self.visible.new_tensor(self.codec.start).expand(len(sources), -1)

    @abstractmethod
    def _logits(self) -> Tensor: ...

    @abstractmethod
    def _keep(self, rows: Tensor) -> None: ...

    def step(self) -> Tensor:
        """Log-probabilities [rows, vocabulary] of the next token."""
        codec = self.codec
        written = self.tokens.shape[1] - len(self.codec.start)
        scores = self._logits().float().log_softmax(dim=1)
        scores[:, codec.unwritable] = scores[:, len(codec.pieces) :] = -torch.inf
        if others := list(
            (codec.stops - codec.last_pieces if written else codec.end_tokens) - {codec.end}
        ):
            # A chat model has several ways to end. The likeliest stands for them all.
            scores[:, codec.end] = scores[:, [codec.end, *others]].amax(dim=1)
            scores[:, others] = -torch.inf
        # Past the length cap only the end token is left.
        self.capped = capped = written >= (3 * self.visible + 10).clamp(max=self.cap)
        if capped.any():
            ending = scores[capped, codec.end]
            scores[capped] = -torch.inf
            scores[capped, codec.end] = ending
        if written and codec.last_pieces:
            closed = torch.isin(self.tokens[:, -1], self.tokens.new_tensor(list(codec.last_pieces)))
            scores[closed] = -torch.inf
            scores[closed, codec.end] = 0
        return scores

    def extend(self, rows: Tensor, tokens: Tensor) -> None:
        self._keep(rows)
        self.tokens = torch.cat([self.tokens[rows], tokens[:, None]], dim=1)
        self.visible = self.visible[rows]

    def ended(self, row: int, total: float) -> Hypothesis:
        tokens = self.tokens[row, len(self.codec.start) :].tolist()
        return Hypothesis(tokens, total, bool(self.capped[row]))


class _NetworkBeam(_Beam):
    """Straight on one of our own networks, which may be in training."""

    def __init__(self, model: TranslationModel, sources: Sequence[Sequence[int]], cap: int) -> None:
        super().__init__(model, sources, cap)
        self.network = model.network
        self.memory = self.network.memory(Tokens.of(sources, self.device))
        self.past: list[Tensor] = []
        self.owners = torch.arange(len(sources), device=self.device)

    def _logits(self) -> Tensor:
        ones = torch.ones_like(self.visible)
        written = self.tokens.shape[1] - 1
        tokens = Tokens(self.tokens[:, -1:], ones, self.past, ones * written)
        output, state, _ = self.network.decode(tokens, self.memory, self.visible[:, None])
        rows = [part[:, None] for part in state]
        if written and not self.network.recurrent:
            rows = [torch.cat(parts, 1) for parts in zip(self.past, rows, strict=True)]
        self.past = rows
        return self.network.logits(output)

    def _keep(self, rows: Tensor) -> None:
        self.past = [part[rows] for part in self.past]
        # Rows that only change places within their sentence's beam have the same memory.
        if not torch.equal(owners := self.owners[rows], self.owners):
            self.memory = [part.index_select(0, rows) for part in self.memory]
            self.owners = owners


class _DecoderBeam(_Beam):
    """On any back end, whose own store holds the state."""

    def __init__(self, model: TranslationModel, sources: Sequence[Sequence[int]], cap: int) -> None:
        super().__init__(model, sources, cap)
        self.decoder = model.new_decoder(model.network, _CACHE_BYTES)
        self.sources = [SourceTokens(tuple(ids), (0, len(ids))) for ids in sources]

    def _logits(self) -> Tensor:
        targets = map(tuple, self.tokens.tolist())
        queries = [Query(s, target) for s, target in zip(self.sources, targets, strict=True)]
        groups, predictions = zip(*self.decoder.predict(queries, describe=False), strict=True)
        order = torch.tensor([i for group in groups for i in group]).argsort()
        logits = torch.cat([prediction.logits for prediction in predictions])[order]
        return processed(self.codec, self.decoder, queries, logits)

    def _keep(self, rows: Tensor) -> None:
        self.sources = [self.sources[row] for row in rows.tolist()]


def _begin(model: TranslationModel, sources: Sequence[Sequence[int]], cap: int) -> _Beam:
    plain = len(model.codec.start) == 1 and not model.codec.processors
    kind = _NetworkBeam if plain and isinstance(model.network, Seq2Seq) else _DecoderBeam
    return kind(model, sources, cap)


@torch.no_grad()
def sample(
    model: TranslationModel,
    sources: Sequence[Sequence[int]],
    temperature: float,
    generator: torch.Generator | None = None,
    max_tokens: int = _NO_CAP,
) -> list[Hypothesis]:
    """One translation per source. Temperature 0 is greedy."""
    decoder = _begin(model, sources, max_tokens)
    results: dict[int, Hypothesis] = {}
    owners = torch.arange(len(sources), device=model.network.device)
    totals = torch.zeros(len(sources), device=owners.device)
    while len(owners):
        scores = decoder.step()
        if temperature:
            # One random number a row, where torch.multinomial draws one for every token.
            gaps = scores - scores.amax(dim=1, keepdim=True)
            below = (gaps / max(temperature, _COLDEST)).softmax(dim=1).cumsum(dim=1)
            draws = 1 - torch.rand(len(below), 1, generator=generator, device=below.device)
            tokens = torch.searchsorted(below, draws * below[:, -1:])[:, 0]
            # A diverged model's scores are NaN. Its sentence ends, and its caller sees the NaN.
            tokens[tokens == below.shape[1]] = model.codec.end
        else:
            tokens = scores.max(dim=1).indices
        totals = totals + scores.gather(1, tokens[:, None])[:, 0]
        ended = tokens == model.codec.end
        for row in ended.nonzero()[:, 0].tolist():
            results[int(owners[row])] = decoder.ended(row, float(totals[row]))
        rows = (~ended).nonzero()[:, 0]
        decoder.extend(rows, tokens[rows])
        owners = owners[rows]
        totals = totals[rows]
    return [results[i] for i in range(len(sources))]


@torch.no_grad()
def beam_search(
    model: TranslationModel, sources: Sequence[Sequence[int]], width: int, max_tokens: int = _NO_CAP
) -> list[list[Hypothesis]]:
    """Up to `width` translations per source, best first by log-probability per token."""
    decoder = _begin(model, sources, max_tokens)
    finished: list[list[Hypothesis]] = [[] for _ in sources]
    owners = np.arange(len(sources))
    totals = np.zeros(len(sources))
    room = np.full(len(sources), width)  # Each finished translation narrows its beam by one.
    while len(owners):
        scores = decoder.step()
        best, tokens = (x.cpu().numpy() for x in scores.topk(min(width, scores.shape[1]), dim=1))
        rows, columns = np.nonzero(best > -np.inf)
        owners = owners[rows]
        totals = totals[rows] + best[rows, columns]
        order = np.lexsort((-totals, owners))
        ranks = np.arange(len(order)) - owners.searchsorted(owners[order])
        kept = order[ranks < room[owners[order]]]
        ended = tokens[rows, columns][kept] == model.codec.end
        for i in kept[ended]:
            finished[owners[i]].append(decoder.ended(int(rows[i]), float(totals[i])))
            room[owners[i]] -= 1
        live = kept[~ended]
        owners = owners[live]
        totals = totals[live]
        if len(live):
            chosen = np.stack([rows[live], tokens[rows, columns][live]])
            decoder.extend(*torch.from_numpy(chosen).to(scores.device))
    return [sorted(found, key=lambda h: h.score, reverse=True) for found in finished]


def search(
    model: TranslationModel,
    sentences: Sequence[str],
    beam: int = 1,
    temperature: float = 0.0,
    seed: int = 0,
) -> list[list[Hypothesis]]:
    """Each complete sentence's translations, best first. A blank one has none."""
    sources = {i: model.encode(text) for i, text in enumerate(sentences) if text.strip()}
    order = sorted(sources, key=lambda i: len(sources[i]))
    generator = torch.Generator(model.network.device).manual_seed(seed)
    results: list[list[Hypothesis]] = [[] for _ in sentences]
    size = max(1, _ROWS_PER_BATCH // beam)
    for start in range(0, len(order), size):
        chunk = order[start : start + size]
        batch = [sources[i] for i in chunk]
        if beam > 1:
            found = beam_search(model, batch, beam)
        else:
            found = [[hypothesis] for hypothesis in sample(model, batch, temperature, generator)]
        for i, ranked in zip(chunk, found, strict=True):
            results[i] = ranked
    return results


def translate_whole(
    model: TranslationModel,
    sentences: Sequence[str],
    beam: int = 1,
    temperature: float = 0.0,
    seed: int = 0,
) -> list[str]:
    """Translate complete sentences, in order. A blank one stays blank."""
    found = search(model, sentences, beam, temperature, seed)
    return [model.codec.decode(ranked[0].tokens) if ranked else "" for ranked in found]
