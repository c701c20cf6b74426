"""Whole-sentence decoding: greedy, sampled and beam."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from simultrans.models.base import Tokens
from simultrans.nmt.model import TranslationModel

_ROWS_PER_BATCH = 128
_NO_CAP = 1 << 30


class Hypothesis(NamedTuple):
    tokens: list[int]  # Without the end token.
    log_probability: float  # With it.
    capped: bool  # Whether the end token was forced.

    @property
    def score(self) -> float:
        return self.log_probability / (len(self.tokens) + 1)


class _Decoder:
    """Decoder state for a batch whose rows can be dropped or repeated between steps."""

    def __init__(self, model: TranslationModel, sources: Sequence[Sequence[int]], cap: int) -> None:
        self.network, self.vocabulary, self.cap = model.network, model.vocabulary, cap
        source = Tokens.of(sources, self.network.device)
        self.memory = [source.pad(part) for part in self.network.encode(source).memory]
        self.visible = source.lengths
        self.past: list[Tensor] = []
        self.tokens = torch.full_like(source.lengths, self.vocabulary.start)[:, None]

    def step(self) -> Tensor:
        """Log-probabilities [rows, vocabulary] of the next token."""
        ones, written = torch.ones_like(self.visible), self.tokens.shape[1] - 1
        tokens = Tokens(self.tokens[:, -1:], ones, self.past, ones * written)
        output, state, _ = self.network.decode(tokens, self.memory, self.visible[:, None])
        rows = [part[:, None] for part in state]
        if written and not self.network.recurrent:
            rows = [torch.cat(parts, 1) for parts in zip(self.past, rows, strict=True)]
        self.past = rows
        scores = self.network.logits(output).float().log_softmax(dim=1)
        scores[:, self.vocabulary.unwritable] = -torch.inf
        # Past the length cap only the end token is left.
        self.capped = capped = written >= (3 * self.visible + 10).clamp(max=self.cap)
        if capped.any():
            ending = scores[capped, self.vocabulary.end]
            scores[capped] = -torch.inf
            scores[capped, self.vocabulary.end] = ending
        return scores

    def extend(self, rows: Tensor, tokens: Tensor) -> None:
        self.tokens = torch.cat([self.tokens[rows], tokens[:, None]], dim=1)
        self.past = [part[rows] for part in self.past]
        if not torch.equal(rows, torch.arange(len(self.visible), device=rows.device)):
            self.memory = [part[rows] for part in self.memory]
            self.visible = self.visible[rows]

    def ended(self, row: int, total: float) -> Hypothesis:
        return Hypothesis(self.tokens[row, 1:].tolist(), total, bool(self.capped[row]))


@torch.no_grad()
def sample(
    model: TranslationModel,
    sources: Sequence[Sequence[int]],
    temperature: float,
    generator: torch.Generator | None = None,
    max_tokens: int = _NO_CAP,
) -> list[Hypothesis]:
    """One translation per source. Temperature 0 is greedy."""
    decoder = _Decoder(model, sources, max_tokens)
    results: dict[int, Hypothesis] = {}
    owners = torch.arange(len(sources), device=model.network.device)
    totals = torch.zeros(len(sources), device=owners.device)
    while len(owners):
        scores = decoder.step()
        if temperature:
            # One random number a row, where torch.multinomial draws one for every token.
            below = (scores / temperature).softmax(dim=1).cumsum(dim=1)
            draws = 1 - torch.rand(len(below), 1, generator=generator, device=below.device)
            tokens = torch.searchsorted(below, draws * below[:, -1:])[:, 0]
            # A diverged model's scores are NaN. Its sentence ends, and its caller sees the NaN.
            tokens[tokens == below.shape[1]] = model.vocabulary.end
        else:
            tokens = scores.max(dim=1).indices
        totals = totals + scores.gather(1, tokens[:, None])[:, 0]
        ended = tokens == model.vocabulary.end
        for row in ended.nonzero()[:, 0].tolist():
            results[int(owners[row])] = decoder.ended(row, float(totals[row]))
        rows = (~ended).nonzero()[:, 0]
        decoder.extend(rows, tokens[rows])
        owners, totals = owners[rows], totals[rows]
    return [results[i] for i in range(len(sources))]


@torch.no_grad()
def beam_search(
    model: TranslationModel, sources: Sequence[Sequence[int]], width: int, max_tokens: int = _NO_CAP
) -> list[list[Hypothesis]]:
    """Up to `width` translations per source, best first by log-probability per token."""
    decoder = _Decoder(model, sources, max_tokens)
    finished: list[list[Hypothesis]] = [[] for _ in sources]
    live = [(owner, 0.0) for owner in range(len(sources))]
    while live:
        scores = decoder.step()
        best, tokens = (x.tolist() for x in scores.topk(min(width, scores.shape[1]), dim=1))
        options: dict[int, list[tuple[float, int, int]]] = {}
        for row, (owner, total) in enumerate(live):
            options.setdefault(owner, []).extend(
                (total + score, row, token)
                for score, token in zip(best[row], tokens[row], strict=True)
                if score > -torch.inf
            )
        live, chosen = [], []
        for owner, ranked in options.items():
            # Each finished translation narrows its sentence's beam by one.
            for total, row, token in sorted(ranked, reverse=True)[: width - len(finished[owner])]:
                if token == model.vocabulary.end:
                    finished[owner].append(decoder.ended(row, total))
                else:
                    live.append((owner, total))
                    chosen.append((row, token))
        if chosen:
            decoder.extend(*torch.tensor(chosen, device=scores.device).T)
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
    return [model.decode(ranked[0].tokens) if ranked else "" for ranked in found]
