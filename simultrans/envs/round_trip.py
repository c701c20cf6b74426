"""Dual learning's game: a sentence is translated, and the translation is paid for being fluent
and for letting the reverse translator recover the sentence.

The players exchange text, so each of them and the language model may have its own vocabulary.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field

from simultrans.config import MAX_TEMPERATURE, Settings
from simultrans.data import units
from simultrans.nmt.language_model import Scorer
from simultrans.nmt.model import TranslationModel
from simultrans.nmt.search.beam import Hypothesis, beam_search, sample
from simultrans.nmt.search.judge import Weights, recovery


class Rules(Settings):
    alpha: float = Field(0.3, ge=0, le=1, description="α, the language model's share of the reward")
    samples: int = Field(2, ge=1, le=4096, description="K, the middle translations of a sentence")
    search: Literal["sample", "beam"] = Field("beam", description="How they are found")
    temperature: float = Field(0.5, ge=0.001, le=MAX_TEMPERATURE, description="For `search=sample`")
    per_token: bool = Field(
        False,
        description="Rewards are means over tokens, and not sums. That pays for repeating a "
        "fluent phrase",
    )
    against_greedy: bool = Field(
        False,
        description="The greedy translation is played too, and the forward model learns only to "
        "prefer the best-paid one to it",
    )
    prior: float = Field(
        0.0, ge=0, description="This share of the forward model's log-probability joins the reward"
    )
    max_tokens: int = Field(150, ge=1, description="A middle translation is cut at this length")


class Trip(NamedTuple):
    """One middle translation of one sentence."""

    sentence: str
    tokens: list[int]  # As the forward model wrote them.
    capped: bool  # Whether its end token was forced on it.
    text: str
    fluency: float  # r₁
    reconstruction: float  # r₂
    reward: float
    log_perplexity: float
    length_ratio: float
    copy_rate: float


class RoundTripGame:
    def __init__(
        self, forward: TranslationModel, backward: TranslationModel, lm: Scorer, rules: Rules
    ) -> None:
        """`lm` is of the language in the middle."""
        self.forward = forward
        self.backward = backward
        self.lm = lm
        self.rules = rules

    def play(
        self, sentences: Sequence[str], seed: int, weights: Weights | None = None
    ) -> list[list[Trip]]:
        """With `weights`, the reward is dual inference's score."""
        return self.judge(sentences, self.middles(sentences, seed), weights)

    def middles(self, sentences: Sequence[str], seed: int) -> list[list[Hypothesis]]:
        """Up to K for each sentence, after the greedy one if the rules play that."""
        rules = self.rules
        count = self.rules.samples
        sources = [self.forward.encode(text) for text in sentences]
        generator = torch.Generator(self.forward.network.device).manual_seed(seed)
        if rules.search == "beam":
            beams = beam_search(self.forward, sources, count, rules.max_tokens)
            # A diverged model finds nothing. Its next reward or gradient then stops the run.
            middles = [beam or [Hypothesis([], np.nan, False)] for beam in beams]
        else:
            repeated = [source for source in sources for _ in range(count)]
            drawn = sample(self.forward, repeated, rules.temperature, generator, rules.max_tokens)
            middles = [drawn[i : i + count] for i in range(0, len(drawn), count)]
        if rules.against_greedy:
            greedy = sample(self.forward, sources, 0.0, generator, rules.max_tokens)
            middles = [
                [first, *(h for h in others if h.tokens != first.tokens)]
                for first, others in zip(greedy, middles, strict=True)
            ]
        return middles

    def judge(
        self,
        sentences: Sequence[str],
        middles: Sequence[Sequence[Hypothesis]],
        weights: Weights | None = None,
    ) -> list[list[Trip]]:
        flat = [(s, h) for s, group in zip(sentences, middles, strict=True) for h in group]
        texts = [self.forward.codec.decode(hypothesis.tokens) for _, hypothesis in flat]
        fluency, lengths = self.lm.score(texts)
        surprise = -fluency / lengths
        recovered, lengths = recovery(self.backward, [sentence for sentence, _ in flat], texts)
        if self.rules.per_token:
            fluency = -surprise
            recovered = recovered / lengths
        rewards = self.rules.alpha * fluency + (1 - self.rules.alpha) * recovered
        if weights:
            forward, tokens = np.array([(h.log_probability, len(h.tokens)) for _, h in flat]).T
            rewards = forward + np.array(weights) @ (recovered, fluency, tokens)
        elif self.rules.prior:
            own = [h.score if self.rules.per_token else h.log_probability for _, h in flat]
            rewards += self.rules.prior * np.array(own)
        scores = np.stack([fluency, recovered, rewards, surprise], axis=1).tolist()
        trips = (
            Trip._make(
                (sentence, h.tokens, h.capped, text, *values, *self._symptoms(sentence, text))
            )
            for (sentence, h), text, values in zip(flat, texts, scores, strict=True)
        )
        return [[next(trips) for _ in group] for group in middles]

    def _symptoms(self, sentence: str, middle: str) -> tuple[float, float]:
        """The length ratio and the copy rate, in which a private code would show."""
        source = units.split(sentence.casefold(), self.forward.info.source_unit)
        written = units.split(middle.casefold(), self.forward.info.target_unit)
        copied = sum(word in source for word in written)
        return len(written) / len(source), copied / max(len(written), 1)
