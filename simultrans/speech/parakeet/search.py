"""The transducer's greedy search, which prefers a name wherever the whole of it fits the sound."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from simultrans.models.parakeet import Prediction
from simultrans.speech.names import NameBoosts
from simultrans.speech.parakeet.model import ParakeetModel
from simultrans.speech.words import HeardWord

_MOST_TOKENS_AT_A_FRAME = 10
_LONGEST_WORD = 8  # In tokens.
_LONGEST_WAIT = 8  # Frames between two tokens of a name.


@dataclass
class _Node:
    following: dict[int, "_Node"] = field(default_factory=dict)
    boost: float = 0.0  # Of the name that ends here, if one does.
    largest: float = 0.0  # Of any that passes here.


class Names:
    """A tree of the names' tokens."""

    def __init__(self, model: ParakeetModel, context: str, language: str) -> None:
        self.boosts = NameBoosts(context, language)
        self.root = _Node()
        for name, boost in self.boosts.boosts.items():
            node = self.root
            for token in model.tokens(name):
                node = node.following.setdefault(token, _Node())
                node.largest = max(node.largest, boost)
            node.boost = boost


class Found(NamedTuple):
    word: HeardWord  # Timed from the first of the frames.
    prediction: Prediction  # After it.


class _Step(NamedTuple):
    frame: int
    scores: Tensor  # Log-probabilities.
    best: int
    duration: int


class _Token(NamedTuple):
    id: int
    frame: int
    next_frame: int
    log_probability: float
    prediction: Prediction


class Search:
    def __init__(
        self, model: ParakeetModel, frames: Tensor, languages: Sequence[str], names: Names
    ) -> None:
        self._model = model
        self._network = model.network
        self._frames = frames
        self._penalties = model.penalties(languages)
        self._names = names

    def words(self, prediction: Prediction, continues: bool) -> list[Found]:
        """If it `continues` after settled words, what it would add to the last is left out."""
        groups: list[list[_Token]] = []
        for token in self._tokens(prediction):
            if self._opens(token.id) or not (groups or continues):
                groups.append([])
            if groups:
                groups[-1].append(token)
        found = [Found(self._word(group), group[-1].prediction) for group in groups]
        return [each for each in found if any(map(str.isalnum, each.word.text))]

    def _opens(self, token: int) -> bool:
        return self._model.pieces[token].startswith(" ")

    def _word(self, tokens: list[_Token]) -> HeardWord:
        pieces = self._model.pieces
        text = "".join(pieces[token.id] for token in tokens).strip()
        spoken = [token for token in tokens if any(map(str.isalnum, pieces[token.id]))] or tokens
        probability = math.exp(sum(token.log_probability for token in spoken))
        seconds = self._model.frame_seconds
        # A mark can come long after its word, so it does not count for the word's end.
        return HeardWord(
            f" {text}", tokens[0].frame * seconds, probability, spoken[-1].next_frame * seconds
        )

    def _tokens(self, prediction: Prediction) -> Iterator[_Token]:
        frame = 0
        at_frame = 0
        while steps := self._steps(frame, prediction):
            step = steps[-1]
            if step.best == self._network.blank:
                return
            named = self._opens(step.best) and self._best_name(steps, prediction)
            tokens = named or [self._emit(step.best, step, prediction)]
            yield from tokens
            at_frame = at_frame + 1 if tokens[-1].next_frame == frame else 0
            frame = tokens[-1].next_frame + (at_frame >= _MOST_TOKENS_AT_A_FRAME)
            prediction = tokens[-1].prediction

    def _steps(self, frame: int, prediction: Prediction, stop: float = math.inf) -> list[_Step]:
        """Through the blanks from a frame on, up to the next token."""
        network = self._network
        steps = []
        while frame < min(len(self._frames), stop):
            logits = network.scores(self._frames[frame], prediction)
            scores = (logits[: network.blank + 1] - self._penalties).log_softmax(0)
            duration = network.durations[int(logits[network.blank + 1 :].argmax())]
            steps.append(_Step(frame, scores, int(scores.argmax()), duration))
            if steps[-1].best != network.blank:
                break
            frame += max(duration, 1)
        return steps

    def _emit(self, token: int, step: _Step, prediction: Prediction) -> _Token:
        after = self._network.predict(token, prediction)
        return _Token(
            token, step.frame, step.frame + step.duration, float(step.scores[token]), after
        )

    def _best_name(self, steps: list[_Step], prediction: Prediction) -> list[_Token]:
        if not self._names.root.following:
            return []
        regret = -self._names.boosts.over(self._plain_word(steps[-1], prediction))
        fits = self._fitting(self._names.root, steps[-1:], prediction, regret)
        return max(fits, key=lambda fit: fit[0], default=(0, []))[1]

    def _plain_word(self, step: _Step, prediction: Prediction) -> str:
        """What would be written here with no names."""
        tokens = [self._emit(step.best, step, prediction)]
        while len(tokens) < _LONGEST_WORD and (ahead := self._ahead(tokens[-1])):
            if not self._goes_on(ahead[-1].best):
                break
            tokens.append(self._emit(ahead[-1].best, ahead[-1], tokens[-1].prediction))
        return "".join(self._model.pieces[token.id] for token in tokens).strip()

    def _fitting(
        self, node: _Node, steps: list[_Step], prediction: Prediction, regret: float
    ) -> Iterator[tuple[float, list[_Token]]]:
        """The rest of each name that fits from here, with what is left of its boost. `regret` is
        how much less likely its tokens so far were than the best ones."""
        if not (node.following and steps):
            return
        tokens = list(node.following)
        losses = [(step.scores[step.best] - step.scores[tokens]).tolist() for step in steps]
        for token, at_steps in zip(tokens, zip(*losses, strict=True), strict=True):
            following = node.following[token]
            if (lost := regret + min(at_steps)) >= following.largest:
                continue
            step = steps[at_steps.index(min(at_steps))]
            taken = self._emit(token, step, prediction)
            taken = taken._replace(log_probability=float(step.scores[step.best]))
            ahead = self._ahead(taken)
            if following.boost:
                ended, after, lost_too = self._as_word_end(taken, ahead, following.largest - lost)
                if following.boost > lost + lost_too:
                    yield following.boost - lost - lost_too, [ended]
                if lost_too and lost + lost_too < following.largest:
                    for left, rest in self._fitting(
                        following, after, taken.prediction, lost + lost_too
                    ):
                        yield left, [ended, *rest]
            for left, rest in self._fitting(following, ahead, taken.prediction, lost):
                yield left, [taken, *rest]

    def _ahead(self, token: _Token) -> list[_Step]:
        return self._steps(token.next_frame, token.prediction, token.next_frame + _LONGEST_WAIT)

    def _as_word_end(
        self, token: _Token, ahead: list[_Step], most: float
    ) -> tuple[_Token, list[_Step], float]:
        """Passes over what would lengthen the word, as the "h" that makes "Sarah" of "Sara". Also
        returns the steps after that, and the regret."""
        regret = 0.0
        while ahead and self._goes_on(ahead[-1].best) and regret < most:
            step = ahead[-1]
            regret += float(step.scores[step.best] - step.scores[self._network.blank])
            token = token._replace(next_frame=step.frame + max(step.duration, 1))
            ahead = self._ahead(token)
        return token, ahead, regret

    def _goes_on(self, token: int) -> bool:
        """Whether it would make another word of a name."""
        return token != self._network.blank and self._model.pieces[token][0].isalnum()
