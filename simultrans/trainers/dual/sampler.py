"""Choosing each game's monolingual sentences and bilingual pairs."""

import numpy as np

from simultrans.data.batching import token_batches
from simultrans.data.languages import parse_pair
from simultrans.nmt.folder import NativeModel
from simultrans.trainers.dual.inputs import DualInputs, Tunable
from simultrans.trainers.dual.settings import DualSettings
from simultrans.trainers.translation.prefixes import Example, PrefixBatcher, cut_at_random

_REACH = 0.1  # Bilingual pairs come from this far either side in the ranking by length.


class GameSampler:
    """For the games that start in one language. A batch holds sentences of like length, and follows
    from the seed and the count played, so a resumed run goes on where it was."""

    def __init__(
        self,
        inputs: DualInputs,
        pair: str,
        backward: Tunable,
        settings: DualSettings,
    ) -> None:
        self.backward = backward
        self.settings = settings
        self.sentences = inputs.short_sentences(pair, settings.max_length)
        self.lengths = np.array([len(text) for text in self.sentences])
        self.ranks = self.lengths.argsort(kind="stable").argsort() / len(self.lengths)
        sides = (inputs.parallel[language] for language in parse_pair(backward.pair))
        self.pairs = sorted(zip(*sides, strict=True), key=lambda pair: len(pair[1]))
        self._paths = settings.prefix_share, settings.max_wait
        if isinstance(backward, NativeModel):
            self._batcher = PrefixBatcher(*backward, *self._paths)
        self._epoch = -1
        self._order = np.arange(0)

    def sample(self, played: int, rng: np.random.Generator) -> tuple[list[str], list[Example]]:
        """`played` counts the sentences of both languages. The pairs are for the backward model."""
        size = self.settings.batch_size
        bilingual = min(round(size * self.settings.bilingual_share(played)), size - 1)
        if not self.pairs:
            bilingual = 0
        drawn = [self._at(played // self.settings.sides + i) for i in range(size - bilingual)]
        ranks = self.ranks[rng.choice(drawn, bilingual)] + rng.uniform(-_REACH, _REACH, bilingual)
        ranks = 1 - np.abs(1 - np.abs(ranks))  # Reflected at both ends, so that no pair is rarer.
        pairs = (
            self.pairs[min(int(rank * len(self.pairs)), len(self.pairs) - 1)] for rank in ranks
        )
        return [self.sentences[i] for i in drawn], [self._example(a, b, rng) for a, b in pairs]

    def round(self, played: int) -> list[str]:
        """The sentences of one round of distillation, shortest first."""
        count = min(self.settings.round_sentences, len(self.sentences))
        drawn = [self._at(played // self.settings.sides + i) for i in range(count)]
        return sorted((self.sentences[i] for i in drawn), key=len)

    def real(self, monolingual: int, rng: np.random.Generator) -> list[Example]:
        """Pairs for the backward model, to go with so many monolingual sentences."""
        share = self.settings.bilingual_floor
        count = round(monolingual * share / (1 - share)) if self.pairs else 0
        chosen = np.resize(rng.permutation(len(self.pairs)), count)
        return [self._example(a, b, rng) for a, b in (self.pairs[i] for i in chosen)]

    def _example(self, source: str, target: str, rng: np.random.Generator) -> Example:
        if isinstance(model := self.backward, NativeModel):
            sides = model.source.encode(source), model.target.encode(target)
            return self._batcher.example(*sides, rng)
        return cut_at_random(model.codec, source, model.codec.labels(target), *self._paths, rng)

    def _at(self, position: int) -> int:
        epoch, offset = divmod(position, len(self.sentences))
        if epoch != self._epoch:
            rng = np.random.default_rng([self.settings.seed, epoch])
            budget = int(2 * self.settings.batch_size * self.lengths.mean())
            batches = token_batches(self.lengths, budget, rng)
            self._epoch = epoch
            self._order = np.concatenate([rng.permutation(b) for b in batches])
        return int(self._order[offset])
