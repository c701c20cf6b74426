"""A speech processor for simulstream, which is not a dependency: see docs/evaluation.md."""

from types import SimpleNamespace
from typing import ClassVar

import numpy as np
from simulstream.server.speech_processors import SAMPLE_RATE, SpeechProcessor
from simulstream.server.speech_processors.incremental_output import IncrementalOutput

from simultrans.data.languages import closest_language
from simultrans.errors import UserError
from simultrans.live.session import LiveTranslator, Word

_WORD_START = "▁"  # As SentencePiece marks one, so that a late mark can join its word.


class SimulTransProcessor(SpeechProcessor):
    """Under `simultrans`, its config has the arguments of `LiveTranslator`."""

    _live: ClassVar[LiveTranslator]

    @classmethod
    def load_model(cls, config: SimpleNamespace) -> None:
        if not hasattr(cls, "_live"):  # A server calls this for each processor of its pool.
            cls._live = LiveTranslator(**vars(config.simultrans))

    def __init__(self, config: SimpleNamespace) -> None:
        super().__init__(config)
        self.clear()

    def clear(self) -> None:
        self._stream = self._live.stream()

    def set_source_language(self, language: str) -> None:
        self._check(language, 0)

    def set_target_language(self, language: str) -> None:
        self._check(language, 1)

    def _check(self, language: str, side: int) -> None:
        if not closest_language(language, [self._live.translator.info.languages[side]]):
            raise UserError(
                f"This system translates {self._live.pair}. Set its pair for {language}."
            )

    def process_chunk(self, waveform: np.ndarray) -> IncrementalOutput:
        return self._output(self._stream.push_audio(waveform, SAMPLE_RATE))

    def end_of_stream(self) -> IncrementalOutput:
        return self._output(self._stream.flush())

    def _output(self, words: list[Word]) -> IncrementalOutput:
        spaced = self._live.target_unit == "word"
        texts = [f" {word}" if spaced and not word.joins else str(word) for word in words]
        return IncrementalOutput(
            [t.replace(" ", _WORD_START) for t in texts], "".join(texts), [], ""
        )

    def tokens_to_string(self, tokens: list[str]) -> str:
        return "".join(tokens).replace(_WORD_START, " ").strip()
