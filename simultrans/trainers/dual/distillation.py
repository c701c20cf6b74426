"""Distilling the judge: dual learning in rounds.

In a round the env runners translate much monolingual text several ways, and the judge of dual
inference scores each translation. Each model then learns from its own judged translations, from
the other's taken backwards, and from the real pairs.
"""

import math

import numpy as np

from simultrans.data.batching import token_batches
from simultrans.data.languages import parse_pair
from simultrans.envs.round_trip import RoundTripGame, Trip
from simultrans.nmt.search.judge import Judge, Weights
from simultrans.progress import say
from simultrans.trainers.dual.algorithm import DualLearning
from simultrans.trainers.dual.gradients import supervised_columns
from simultrans.trainers.dual.players import reverse
from simultrans.trainers.translation.prefixes import Example

Judged = list[tuple[str, list[str], np.ndarray]]  # A sentence, its translations and their chances.


class Distillation(DualLearning):
    def training_step(self) -> None:
        settings = self.settings
        played = self.sampled
        rng = np.random.default_rng([settings.seed, played])
        judged: dict[str, Judged] = {}
        for pair, sampler in self._samplers.items():
            weights = self._fit(pair)
            sentences = sampler.round(played)
            say(f"Translating and judging {len(sentences):,} sentences with the {pair} model.")
            count = len(self._runners())
            shares = [sentences[i::count] for i in range(count)]
            results = self._game(pair, shares, int(rng.integers(2**31)), weights)()
            if not (games := [trips for own in results.values() for trips in own]):
                return  # Every runner is being restarted.
            self._watch(pair, games)
            judged[pair] = [_judged(trips, settings.margin) for trips in games]
        for pair in map(reverse, judged):
            if pair != settings.teacher:
                self._teach(pair, judged, rng)

    def _fit(self, pair: str) -> Weights:
        """The judge's weights for the models as they are now."""
        self.models()
        runner = self.env_runner
        text = self._validation[pair]
        players = runner.translator(pair), runner.translator(reverse(pair))
        lm = runner.lms[parse_pair(pair)[1]]
        judge = Judge(*players, lm)
        if not self.config.inputs.aligned:
            return judge.default_weights
        found = RoundTripGame(*players, lm, self.settings).middles(text.sources, 0)
        return judge.fit(text.sources, text.references or (), found)

    def _teach(self, pair: str, judged: dict[str, Judged], rng: np.random.Generator) -> None:
        """Each epoch draws one translation of each sentence, so near ties are both learnt."""
        settings = self.settings
        codec = self._codecs[pair]
        batches = []
        for epoch in range(math.ceil(settings.distil_epochs)):
            own = _drawn(judged.get(pair, []), rng)
            back = [(text, sentence) for sentence, text in _drawn(judged[reverse(pair)], rng)]
            examples = [Example.of(codec.sentence(a), codec.labels(b)) for a, b in own + back]
            examples += self._samplers[reverse(pair)].real(len(back), rng)
            lengths = np.array([len(example.labels) for example in examples])
            chosen = token_batches(lengths, settings.batch_tokens, rng) if examples else []
            share = math.ceil(len(chosen) * (settings.distil_epochs - epoch))
            batches += [[examples[i] for i in batch] for batch in chosen[:share]]
        say(f"Training the {pair} model on {len(batches):,} batches of judged translations.")
        for number, batch in enumerate(batches):
            self._due = [{pair: supervised_columns(batch)}]
            # The learning rate rises and falls within each round.
            self._learn(round(settings.steps * (number + 0.5) / len(batches)))


def _judged(trips: list[Trip], margin: float) -> tuple[str, list[str], np.ndarray]:
    """A translation that is `margin` behind the best is drawn 1/e times as often."""
    rewards = {trip.text: trip.reward for trip in trips if trip.text and not trip.capped}
    scores = np.array(list(rewards.values())) / margin
    return trips[0].sentence, list(rewards), np.exp(scores - np.logaddexp.reduce(scores))


def _drawn(judged: Judged, rng: np.random.Generator) -> list[tuple[str, str]]:
    return [
        (sentence, texts[min(int(chances.cumsum().searchsorted(draw)), len(texts) - 1)])
        for (sentence, texts, chances), draw in zip(judged, rng.random(len(judged)), strict=True)
        if texts
    ]
