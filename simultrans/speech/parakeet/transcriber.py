"""Parakeet on speech that is still going on.

Each guess encodes the new audio and a little before it, and these attend to what was kept of the
rest. The transducer goes on from the last settled word.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from simultrans.data.identify import language_chances
from simultrans.live.inputs import Input
from simultrans.live.text.normalise import is_number_word
from simultrans.models.parakeet import Past, Prediction, Window
from simultrans.speech.fluency import fluent, with_fitting_case
from simultrans.speech.languages import Languages, drifts
from simultrans.speech.parakeet.batches import Batches
from simultrans.speech.parakeet.model import ParakeetModel
from simultrans.speech.parakeet.search import Found, Names, Search
from simultrans.speech.transcriber import Transcriber
from simultrans.speech.voice import FRAME_SECONDS, LEAST_VOICE
from simultrans.speech.words import Gap, HeardWord, text_of

_AGAIN = (4, 20)  # Frames of 80 ms that the first and the last layer encode again.
# In seconds.
_WINDOW = 10.0
_YOUNG = 3.0
_YOUNG_IF_DRIFTING = 6.0
_SHIFT = 0.16  # The window moves by whole frames of both the voice detector and the encoder.
_SETTLING = 0.9  # A word is settled once the next began this long ago.
# A word that begins or ends this near the end of the audio may not be whole.
_JUST_BEGUN = 0.25
_UNFINISHED = 0.1
_UNHEARD = 1.3  # Of speech with no words, which is then heard again.
_UNHEARD_AT_END = 0.8
_LONGEST_AGAIN = 5.0
_NEAR_VOICE = 0.3

_PRIMING_WORDS = 8
_CHECKED_WORDS = 16  # Tell their language, so that a wrong one can be warned of.
_KEPT_CONTEXTS = 32

log = logging.getLogger("simultrans")


class Parakeet(ParakeetModel):
    def __init__(self, name: str, config: Any, device: torch.device, verbatim: bool) -> None:
        super().__init__(name, config, device)
        self._verbatim = verbatim
        # A CPU's cores do more apart than together on one batch.
        at_once = torch.get_num_threads() if device.type == "cpu" else 1
        self.batches = Batches(self.network.encode, at_once)
        self.names = lru_cache(_KEPT_CONTEXTS)(partial(Names, self))

    def transcriber(
        self, languages: Sequence[str], context: str = "", warn: Callable[[str], None] = log.warning
    ) -> Transcriber:
        codes = [self.language(label) for label in languages]
        return _ParakeetTranscriber(self, Languages(codes, warn), context)

    @torch.inference_mode()
    def hear(
        self, audio: np.ndarray, language: str, context: str = "", earlier: str = ""
    ) -> list[HeardWord]:
        frames = self.network.frames(self.batches.encode(Window(self.features(audio))))
        search = Search(self, frames, [language], self.names(context, language))
        return [found.word for found in search.words(self.network.start, continues=False)]

    def tidy(self, words: Sequence[HeardWord], language: str, earlier: str) -> list[HeardWord]:
        words = with_fitting_case(words, language, earlier)
        return words if self._verbatim else fluent(words, language, earlier)


class _ParakeetTranscriber(Transcriber):
    step = 0.64

    def __init__(self, model: Parakeet, languages: Languages, context: str) -> None:
        super().__init__(languages, context)
        self._model = model
        self._pasts: list[Past] | None = None  # Of the window, as the last guess encoded it.
        self._prediction: Prediction | None = None  # After its settled words.
        self._drifts = False  # Whether the last guess had slipped into English.
        self._heard_again = 0.0  # Up to this time.
        self._unchecked: list[HeardWord] = []  # Settled since their language was last checked.

    def _forget(self) -> None:
        self._pasts = None
        self._prediction = None

    @property
    def _is_young(self) -> bool:
        """A short window gives the model little to go by, so it may even drift into another
        language. Such a window is encoded whole each time, and settles nothing."""
        return self.time - self._start < (_YOUNG_IF_DRIFTING if self._drifts else _YOUNG)

    def _guess(self, behind: bool) -> Iterator[Input]:
        """Every guess builds on the last, so none is skipped."""
        settled, found = self._transcribe(_UNHEARD)
        # Where the audio stops in mid-speech, the model makes up an end for the sentence.
        whole = [each for each in found if self._quiet or self._is_whole(each.word)]
        words = self._tidy(whole)
        ripe = 0 if self._language_is_open or self._is_young else self._settling(words)
        given = self._input(settled + words[:ripe], words[ripe:])
        if ripe:
            self._settle([each for each in found if each.word.time < words[ripe].time])
        if settled or ripe:
            self._unsettled_from = words[ripe].time if words else self.time
        yield given

    def _is_whole(self, word: HeardWord) -> bool:
        return word.time <= self.time - _JUST_BEGUN and word.end <= self.time - _UNFINISHED

    def _close(self) -> list[HeardWord]:
        settled, found = self._transcribe(_UNHEARD_AT_END, closing=True)
        words = self._tidy(found)
        self._settle(found)
        return settled + words

    def _tidy(self, found: Sequence[Found]) -> list[HeardWord]:
        earlier = "".join(self._earlier) + text_of(self._known)
        return self._model.tidy([each.word for each in found], self._language, earlier)

    def _settling(self, words: list[HeardWord]) -> int:
        """How many of these words settle."""
        count = sum(word.time <= self.time - _SETTLING for word in words[1:])
        while count and self._belong_together(words[count - 1 :]):
            count -= 1
        return count

    def _belong_together(self, words: list[HeardWord]) -> bool:
        """Whether the first two start at one frame, or are of a number that may yet go on."""
        is_number = is_number_word(words[0].text.strip().lower(), self._language)
        return words[0].time == words[1].time or (is_number and len(words) < 4)

    def _settle(self, found: Sequence[Found]) -> None:
        if not found:
            return
        words = [each.word for each in found]
        self._known = self._known + words
        self._prediction = found[-1].prediction
        self._fresh = False
        self._languages.current = self._language
        self._unchecked += words
        if len(self._unchecked) >= _CHECKED_WORDS:
            seconds = self._unchecked[-1].end - self._unchecked[0].time
            self._languages.check(lambda: self._chances(self._unchecked), seconds)
            self._unchecked = []

    def _chances(self, words: Sequence[HeardWord]) -> dict[str, float]:
        return language_chances(text_of(words), self._model.languages)

    def _transcribe(
        self, least: float, closing: bool = False
    ) -> tuple[list[HeardWord], list[Found]]:
        """The words after the settled ones. The transducer can fall silent for a whole sentence, or
        slip into English, and then starts afresh there. The words before that settle, and come
        first."""
        self._shorten()
        found = self._search()
        if closing and self._fresh and not found:
            least = LEAST_VOICE
        words = [each.word for each in found]
        gap = next(self._gaps(words, least, self._heard_again), None)
        if gap is None and self._drifts and self.time - self._start >= _YOUNG_IF_DRIFTING:
            gap = Gap(0, words[0].time, words[0].time)
        if gap is None:
            return [], found
        self._heard_again = self.time
        reached = [*self._known, *words[: gap.after]][-1:]
        start = max(reached[0].end if reached else 0, gap.end - _LONGEST_AGAIN)
        if start <= self._start:
            return [], found  # It has just been heard alone.
        settled = self._tidy(found[: gap.after])
        self._settle(found[: gap.after])
        self._move_window(start, len(self._known))
        return settled, self._search()

    @torch.inference_mode()
    def _search(self) -> list[Found]:
        model = self._model
        network = model.network
        features = model.features(np.concatenate(self._frames))
        window = Window(features, None if self._is_young else self._pasts, _AGAIN)
        self._pasts = model.batches.encode(window)
        reached = self._known[-1].end or self._unsettled_from if self._known else 0.0
        first = max(round((reached - self._start) / model.frame_seconds), 0)
        if first >= len(self._pasts[0].outputs):
            return []
        if self._prediction is None:
            self._prediction = network.start
            for token in model.tokens(text_of(self._known[-_PRIMING_WORDS:]).strip()):
                self._prediction = network.predict(token, self._prediction)
        frames = network.frames(self._pasts, first)
        names = model.names(self.context, self._languages.current)
        search = Search(model, frames, self._languages.codes, names)
        start = self._start + first * model.frame_seconds
        found = search.words(self._prediction, continues=bool(self._known))
        found = [each._replace(word=each.word.later(start)) for each in found]
        found = [each for each in found if self._has_voice(each.word)]
        self._language = self._languages.current
        words = [each.word for each in found]
        self._drifts = not self._languages.has_warned and drifts(words, self._languages.codes)
        if found and self._fresh and self._languages.several:
            self._language = self._languages.choose(self._chances(words), self._voiced)
        return found

    def _has_voice(self, word: HeardWord) -> bool:
        """The model may fill a silence with a "Yeah"."""
        first, last = (
            round((time - self._start) / FRAME_SECONDS)
            for time in (word.time - _NEAR_VOICE, word.end + _NEAR_VOICE)
        )
        return any(self._voice[max(first, 0) : last])

    def _shorten(self) -> None:
        """What is kept of the window's encoding stays valid."""
        shift = (self.time - self._start - _WINDOW) // _SHIFT * _SHIFT
        if shift <= 0:
            return
        pasts = self._pasts
        prediction = self._prediction
        start = self._start + shift
        self._move_window(start, sum(word.time < start for word in self._known[:-1]))
        frames = round(shift / self._model.frame_seconds)
        self._pasts = pasts and [past.frames(frames) for past in pasts]
        self._prediction = prediction
