"""Parakeet's weights, vocabulary and features."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any

import langcodes
import numpy as np
import torch
import transformers
from safetensors import SafetensorError, safe_open
from torch import Tensor

from simultrans.data.languages import closest_language, language_code, language_name
from simultrans.errors import UserError
from simultrans.models.int8 import has_int8
from simultrans.models.parakeet import ParakeetNetwork
from simultrans.nmt.pretrained import hub
from simultrans.speech.audio import RATE

# No file of the model lists them. The English models have a far smaller vocabulary.
LANGUAGES = [
    "bg",
    "cs",
    "da",
    "de",
    "el",
    "en",
    "es",
    "et",
    "fi",
    "fr",
    "hr",
    "hu",
    "it",
    "lt",
    "lv",
    "mt",
    "nl",
    "pl",
    "pt",
    "ro",
    "ru",
    "sk",
    "sl",
    "sv",
    "uk",
]
_MULTILINGUAL_TOKENS = 8192
_SCRIPTS = {"Latn": "LATIN", "Cyrl": "CYRILLIC", "Grek": "GREEK"}
_OTHER_SCRIPT = 4.0  # A letter of one must be so much likelier, as a logarithm.
_BLANK = 1.0  # And silence too. With little of what follows, the model leaves words out.
_SPACE = "▁"


class ParakeetModel:
    def __init__(self, name: str, config: Any, device: torch.device) -> None:
        self.name = name
        self._tokenizer = hub.load_tokenizer(name)
        self._features = hub.pretrained(transformers.ParakeetFeatureExtractor, name)
        path = hub.weights_file(name)
        on_cpu = device.type == "cpu"
        dtype = torch.float32 if on_cpu else torch.float16

        def read(weight: str) -> Tensor:
            # Opened anew each time, as an open file's pages would count as this program's memory.
            with safe_open(path, "pt") as file:
                return file.get_tensor(weight).to(device, dtype, copy=True)

        try:
            with torch.inference_mode():
                self.network = ParakeetNetwork(config, read, on_cpu and has_int8())
        except SafetensorError as error:
            raise UserError(
                f"Cannot read the weights of '{name}' ({error}). Fetch it again."
            ) from None
        self.frame_seconds = self.network.stride * self._features.hop_length / RATE
        self.languages = LANGUAGES if config.vocab_size >= _MULTILINGUAL_TOKENS else ["en"]
        pieces = self._tokenizer.convert_ids_to_tokens(range(self.network.blank))
        self.pieces = [piece.replace(_SPACE, " ") for piece in pieces]
        self._scripts = [
            {unicodedata.name(char).split()[0] for char in piece if char.isalpha()}
            for piece in self.pieces
        ]
        self._penalties: dict[tuple[str, ...], Tensor] = {}

    def language(self, label: str) -> str:
        if code := closest_language(language_code(label), self.languages):
            return code
        raise UserError(
            f"'{self.name}' does not hear {language_name(label)}. Give a multilingual Whisper, "
            "such as openai/whisper-base, or another source language."
        )

    def tokens(self, text: str) -> list[int]:
        """Empty if it has a character that the model cannot write."""
        tokens = self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
        return [] if self._tokenizer.unk_token_id in tokens else tokens

    def features(self, audio: np.ndarray) -> Tensor:
        """[frames, bins], normalised over this audio."""
        found = self._features(audio, sampling_rate=RATE, return_tensors="pt")
        return found.input_features[0, : int(found.attention_mask.sum())]

    def penalties(self, languages: Sequence[str]) -> Tensor:
        """For each token and the blank. The model cannot be told a language, and an accent can make
        it drift into one of another script."""
        key = tuple(languages)
        if key not in self._penalties:
            scripts = (langcodes.get(code).maximize().script for code in languages)
            own = {_SCRIPTS[str(script)] for script in scripts} | {"LATIN"}
            penalties = [
                math.inf if piece.startswith("<") else 0 if used <= own else _OTHER_SCRIPT
                for piece, used in zip(self.pieces, self._scripts, strict=True)
            ]
            self._penalties[key] = torch.tensor([*penalties, _BLANK])
        return self._penalties[key]
