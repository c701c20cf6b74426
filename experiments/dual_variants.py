"""Ways of using the round-trip reward that were tried against joint training, in one process.

    python experiments/dual_variants.py RUN [KEY=VALUE ...]

RUN is a finished run of a dual recipe over our own models. The keys are `Variant`'s. It prints
BLEU on the whole validation set, and what training took. It uses a GPU if there is one.
"""

import sys
import time
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from simultrans.config import Settings
from simultrans.data.batching import token_batches
from simultrans.data.languages import parse_pair
from simultrans.envs.round_trip import RoundTripGame, Rules
from simultrans.models.hardware import best_device, mixed_precision
from simultrans.models.layers import freeze
from simultrans.models.loss import cross_entropy
from simultrans.nmt.folder import NativeModel
from simultrans.nmt.forcing import log_probabilities
from simultrans.nmt.search import Hypothesis, search
from simultrans.process import tune_memory
from simultrans.trainers.dual.inputs import DualInputs
from simultrans.trainers.dual.players import reverse
from simultrans.trainers.translation.epochs import adamw
from simultrans.trainers.translation.prefixes import Example, PrefixBatcher, collate
from simultrans.trainers.translation.supervised import validation_bleu

DEVICE = best_device()
JUDGED_AT_ONCE = 64 if DEVICE.type == "cpu" else 1024
Group = list[tuple[Example, float]]  # Examples that share a batch, with their weights.


class Variant(Settings):
    start: str = "nmt"  # The system whose models it starts from.
    steps: int = 26_000  # Monolingual sentences translated.
    game: int = 1000  # Of those, between two spells of training.
    beam: int = 2
    temperature: float = 0.0  # Above 0, that many are sampled instead.
    alpha: float = 0.3
    # A middle translation's score is the reward, plus these shares of its own log-probability
    # and of its length. The backward model learns from one that is drawn by the scores' softmax.
    judge: bool = True  # Whether the reward counts.
    prior: float = 0.5
    bonus: float = 0.0
    kl: float = 0.0  # Of its log-probability's rise since the start, this share is taken off.
    reuse: float = 3.0  # Back-translations trained on for each one made. The rest are replayed.
    window: int = 4  # The games that are kept for that.
    average: float = 0.5  # The players are a moving average, over this share of a spell.
    real: float = 0.2  # The share of real pairs.
    prefixes: float = 0.6  # The share of those that follow a read/write path.
    rate: float = 3e-3
    restarts: bool = False  # Whether the rate rises and falls in each spell, or once.
    batch: int = 1500  # Tokens.
    dropout: float = 0.1
    decay: float = 0.1
    # The forward model may learn too: the best middle, to prefer it to its greedy output, or by
    # group-relative advantages of this weight.
    imitate: bool = False
    contrast: bool = False
    relative: float = 0.0
    seed: int = 0


class Played(NamedTuple):
    sentence: str
    middles: list[Hypothesis]
    scores: np.ndarray


class Direction:
    def __init__(self, inputs: DualInputs, pair: str, variant: Variant) -> None:
        self.variant, self.rng = variant, np.random.default_rng([variant.seed, *pair.encode()])
        self.learner, self.player = inputs.model(pair, variant.dropout), inputs.model(pair)
        self.start, self.tokens = inputs.model(pair), 0
        assert isinstance(self.learner, NativeModel)
        self.optimizer = adamw(self.learner.network.to(DEVICE).train(), variant.decay)
        self.batcher = PrefixBatcher(*self.learner, variant.prefixes, 7)
        source, target = parse_pair(pair)
        self.lm = inputs.lm(target)
        for judge in (self.lm, self.player, self.start):
            freeze(judge.network.to(DEVICE))
        self.sentences = self.endlessly(inputs.short_sentences(pair, 50))
        pairs = zip(inputs.parallel[source], inputs.parallel[target], strict=True)
        encode_source, encode_target = self.learner.source.encode, self.learner.target.encode
        self.pairs = self.endlessly([(encode_source(a), encode_target(b)) for a, b in pairs])
        self.games: list[list[Played]] = []

    def endlessly(self, items):
        while True:
            yield from (items[i] for i in self.rng.permutation(len(items)))

    def middles(self, sentences: list[str]) -> list[list[Hypothesis]]:
        variant, forward = self.variant, self.player.translator()
        if not variant.temperature:
            return search(forward, sentences, variant.beam)
        seeds = self.rng.integers(2**31, size=variant.beam).tolist()
        draws = [search(forward, sentences, 1, variant.temperature, seed) for seed in seeds]
        return [[h for (h,) in group] for group in zip(*draws, strict=True)]

    def drift(self, sentences: list[str], beams: list[list[Hypothesis]]) -> list[np.ndarray]:
        start = self.start.translator()
        flat = [(s, h) for s, beam in zip(sentences, beams, strict=True) for h in beam]
        sources = [start.codec.sentence(s) for s, _ in flat]
        labels = [[*h.tokens, start.codec.end] for _, h in flat]
        vocabulary = len(start.codec.pieces)
        then = log_probabilities(start.network, start.codec.start, sources, labels, vocabulary)
        now = np.array([h.log_probability for _, h in flat])
        return np.split(now - then, np.cumsum(list(map(len, beams)))[:-1])

    def play(self, back: "Direction") -> None:
        variant, forward = self.variant, self.player.translator()
        sentences = sorted(islice(self.sentences, variant.game), key=len)
        beams = self.middles(sentences)
        if variant.contrast:  # The greedy output comes first, even if it loops.
            beams = [
                [greedy, *(h for h in beam if h.tokens != greedy.tokens)]
                for (greedy,), beam in zip(search(forward, sentences), beams, strict=True)
            ]
        else:
            beams = [[h for h in beam if not h.capped] or beam for beam in beams]
        scores = [
            np.array([variant.prior * h.log_probability + variant.bonus * len(h.tokens) for h in b])
            for b in beams
        ]
        game = RoundTripGame(forward, back.player.translator(), self.lm, Rules(alpha=variant.alpha))
        for first in range(0, len(beams) * variant.judge, JUDGED_AT_ONCE):
            part = slice(first, first + JUDGED_AT_ONCE)
            for i, trips in enumerate(game.judge(sentences[part], beams[part]), first):
                scores[i] += [trip.reward for trip in trips]
        if variant.kl:
            drifts = zip(scores, self.drift(sentences, beams), strict=True)
            scores = [score - variant.kl * drift for score, drift in drifts]
        played = list(map(Played, sentences, beams, scores))
        self.games = [*self.games, played][-variant.window :]

    def back_translations(self, back: "Direction") -> list[Group]:
        *earlier, newest = back.games
        pool = self.endlessly([played for game in earlier for played in game] or newest)
        chosen = islice(self.endlessly(newest), int(min(self.variant.reuse, 1) * len(newest)))
        replayed = islice(pool, int(max(self.variant.reuse - 1, 0) * len(newest)))
        groups = []
        for sentence, middles, scores in (*chosen, *replayed):
            middle = middles[np.argmax(scores + self.rng.gumbel(size=len(scores)))]
            source = back.learner.target.decode(middle.tokens)
            sides = self.learner.source.encode(source), self.learner.target.encode(sentence)
            groups.append([(Example.whole(*sides), 1.0)])
        return groups

    def own_translations(self) -> list[Group]:
        groups = []
        for sentence, middles, scores in self.games[-1] if self.games else ():
            source, gap = self.learner.source.encode(sentence), scores.max() - scores[0]
            best, first = (Example.whole(source, middles[i].tokens) for i in (scores.argmax(), 0))
            if self.variant.imitate:
                groups.append([(best, 1.0)])
            if self.variant.contrast and gap > 1:
                groups.append([(best, min(gap / 4, 1)), (first, -min(gap / 4, 1))])
            if self.variant.relative and scores.std() > 0:
                each = self.variant.relative * (scores - scores.mean()) / scores.std() / len(scores)
                examples = (Example.whole(source, middle.tokens) for middle in middles)
                groups.append(list(zip(examples, each, strict=True)))
        return groups

    def learn(self, back: "Direction", spell: int, spells: int) -> None:
        variant, network = self.variant, self.learner.network
        groups = self.back_translations(back)
        real = islice(self.pairs, int(len(groups) * variant.real / (1 - variant.real)))
        groups += [[(self.batcher.example(*pair, self.rng), 1.0)] for pair in real]
        groups += self.own_translations()
        batches = token_batches(
            np.array([len(g[0][0].labels) for g in groups]), variant.batch, self.rng
        )
        for step, indices in enumerate(batches):
            elapsed = (step + 0.5) / len(batches)
            elapsed = elapsed if variant.restarts else (spell + elapsed) / spells
            for group in self.optimizer.param_groups:
                group["lr"] = variant.rate * min(elapsed / 0.05, (1 - elapsed) / 0.95)
            examples, each = zip(*(member for i in indices for member in groups[i]), strict=True)
            batch = collate(examples, network.device)
            weights = torch.tensor(np.repeat(each, [len(x.labels) for x in examples])).float()
            self.tokens += len(weights)
            with mixed_precision(network.device, "auto"):
                logits = network(batch.source, batch.target, batch.visible)
            self.optimizer.zero_grad()
            cross_entropy(logits, batch.labels, 0.1, weights.to(DEVICE) / len(weights)).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
            self.optimizer.step()
            means, newest = list(self.player.network.parameters()), list(network.parameters())
            with torch.no_grad():
                torch._foreach_lerp_(means, newest, 1 / max(1, variant.average * len(batches)))
        freeze(self.player.network)


def main(run: Path, variant: Variant) -> None:
    models = sorted((run / "models" / variant.start).glob("*-*"))
    languages = parse_pair(models[0].name)
    texts = [run / "text" / f"monolingual.{language}" for language in languages]
    inputs = DualInputs.read(models, run / "corpus", texts, [run / "lm" / x for x in languages])
    torch.manual_seed(variant.seed)
    directions = {pair: Direction(inputs, pair, variant) for pair in inputs.models}
    started, spells = time.process_time(), variant.steps // variant.game // 2
    for spell in range(spells):
        for pair, direction in directions.items():
            back = directions[reverse(pair)]
            direction.play(back)
            back.learn(direction, spell, spells)
    tokens = sum(direction.tokens for direction in directions.values())
    print(f"{(time.process_time() - started) / 60:.1f} CPU minutes, {tokens:,} tokens trained on")
    for pair, direction in directions.items():
        validation = inputs.validation_for(pair, len(inputs.validation[languages[0]]))
        print(f"{pair}: {validation_bleu(direction.player.translator(), validation):.1f} BLEU")


if __name__ == "__main__":
    tune_memory()
    main(Path(sys.argv[1]), Variant(**dict(value.split("=") for value in sys.argv[2:])))
