"""What every speech recogniser offers, and the choice of one by its name."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import torch
import transformers

from simultrans.errors import UserError
from simultrans.models.hardware import best_device
from simultrans.nmt.pretrained import hub
from simultrans.speech.parakeet.transcriber import Parakeet
from simultrans.speech.transcriber import Transcriber
from simultrans.speech.whisper.transcriber import Whisper
from simultrans.speech.words import HeardWord


class Recogniser(Protocol):
    """It holds no state, so any number of speakers and threads may share it."""

    def language(self, label: str) -> str:
        """Its own code for a language. Raises UserError if it does not know it."""

    def transcriber(
        self, languages: Sequence[str], context: str = "", warn: Callable[[str], None] = ...
    ) -> Transcriber:
        """For one speaker's live audio. The `context` has the names that may be said."""

    def hear(
        self, audio: np.ndarray, language: str, context: str = "", earlier: str = ""
    ) -> list[HeardWord]:
        """Every word of a whole stretch of at most 25 seconds, after the `earlier` text."""

    def tidy(self, words: Sequence[HeardWord], language: str, earlier: str) -> list[HeardWord]:
        """Such words as they are to be read."""


def load_recogniser(
    name: str, device: torch.device | None = None, full_window: bool = False, verbatim: bool = False
) -> Recogniser:
    config = hub.pretrained(transformers.AutoConfig, name)
    device = device or best_device()
    if config.model_type == "whisper":
        return Whisper(name, config, device, full_window)
    if config.model_type != "parakeet_tdt":
        raise UserError(
            f"'{name}' is a {config.model_type} model. Give --asr nvidia/parakeet-tdt-0.6b-v3, or "
            "a Whisper such as openai/whisper-base."
        )
    if full_window:
        raise UserError(f"--full-window is for Whisper. Leave it out for '{name}'.")
    return Parakeet(name, config, device, verbatim)
