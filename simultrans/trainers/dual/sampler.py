"""Choosing each game's monolingual sentences and bilingual pairs."""

import numpy as np

from simultrans.data.batching import token_batches
from simultrans.nmt.folder import NativeModel
from simultrans.trainers.dual.inputs import DualInputs
from simultrans.trainers.dual.settings import DualSettings
from simultrans.trainers.translation.prefixes import Example, PrefixBatcher

_REACH = 0.1  # Bilingual pairs come from this far either side in the ranking by length.


class GameSampler:
    """For the games that start in one language. A batch holds sentences of like length, and follows
    from the seed and the count played, so a resumed run goes on where it was."""

    def __init__(
        self,
        inputs: DualInputs,
        forward: NativeModel,
        backward: NativeModel,
        settings: DualSettings,
    ) -> None:
        self.backward, self.settings = backward, settings
        self.sentences = inputs.short_sentences(forward, settings.max_length)
        self.lengths = np.array([len(text) for text in self.sentences])
        self.ranks = self.lengths.argsort(kind="stable").argsort() / len(self.lengths)
        sides = (inputs.parallel[side.language] for side in (backward.source, backward.target))
        self.pairs = sorted(zip(*sides, strict=True), key=lambda pair: len(pair[1]))
        self.batcher = PrefixBatcher(*backward, settings.prefix_share, settings.max_wait)
        self._epoch, self._order = -1, np.arange(0)

    def sample(self, played: int, rng: np.random.Generator) -> tuple[list[str], list[Example]]:
        """`played` counts the sentences of both languages. The pairs are for the backward model."""
        size = self.settings.batch_size
        bilingual = min(round(size * self.settings.bilingual_share(played)), size - 1)
        drawn = [self._at(played // 2 + i) for i in range(size - bilingual)]
        ranks = self.ranks[rng.choice(drawn, bilingual)] + rng.uniform(-_REACH, _REACH, bilingual)
        ranks = 1 - np.abs(1 - np.abs(ranks))  # Reflected at both ends, so that no pair is rarer.
        _, source, target = self.backward
        pairs = (
            self.pairs[min(int(rank * len(self.pairs)), len(self.pairs) - 1)] for rank in ranks
        )
        examples = [self.batcher.example(source.encode(s), target.encode(t), rng) for s, t in pairs]
        return [self.sentences[i] for i in drawn], examples

    def _at(self, position: int) -> int:
        epoch, offset = divmod(position, len(self.sentences))
        if epoch != self._epoch:
            rng = np.random.default_rng([self.settings.seed, epoch])
            budget = int(2 * self.settings.batch_size * self.lengths.mean())
            batches = token_batches(self.lengths, budget, rng)
            self._epoch, self._order = epoch, np.concatenate([rng.permutation(b) for b in batches])
        return int(self._order[offset])
