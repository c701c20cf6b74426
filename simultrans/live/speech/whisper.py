"""Whisper, for a window of audio that is decoded again each time it grows."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn.functional import gelu

from simultrans.data.languages import closest_language, language_code, language_name
from simultrans.errors import UserError
from simultrans.live.speech.audio import RATE
from simultrans.models.hardware import attention_kernels, best_device, has_bfloat16
from simultrans.models.int8 import has_int8
from simultrans.nmt.backends import hub
from simultrans.nmt.backends.general import freeze_general

WINDOW_SECONDS = 30
# Whisper learnt from 30 s at a time. It needs some silence after the speech to stop, but not all.
_SILENCE_SECONDS, _LEAST_SECONDS, _ROUNDING_SECONDS = 3, 10, 2
_TOKENS_PER_SECOND, _SPARE_TOKENS = 12, 4
_CONTEXT_TOKENS = 32
_NO_SPEECH, _UNSURE = 0.6, -1.0  # Whisper's own thresholds.
_LONGEST_PHRASE, _REPEATS = 12, 4


class Transcript(NamedTuple):
    text: str
    tokens: tuple[int, ...]


class Whisper:
    def __init__(self, name: str, language: str, device: torch.device | None = None) -> None:
        kind = hub.pretrained(transformers.AutoConfig, name).model_type
        if kind != "whisper":
            raise UserError(f"'{name}' is a {kind} model. Give --asr openai/whisper-base or such.")
        self._tokenizer = hub.load_tokenizer(name)
        self._features = hub.pretrained(transformers.WhisperFeatureExtractor, name)
        device = device or best_device()
        dtype = torch.float16 if device.type == "cuda" else torch.float32
        network = hub.load_network(transformers.WhisperForConditionalGeneration, name, dtype=dtype)
        self.network = network.to(device).eval().requires_grad_(False)
        self._encoder, self._decoder = network.model.encoder, network.model.decoder
        # The encoder's activations have outliers that eight bits cannot hold.
        if device.type == "cpu":
            if has_bfloat16(device):
                self._encoder.to(torch.bfloat16)
            network.model.encoder = None
            freeze_general(network, has_int8())
        generation = network.generation_config
        self._start = self._start_tokens(name, language, generation)
        self._end, self._previous = self._tokenizer.convert_tokens_to_ids(
            ["<|endoftext|>", "<|startofprev|>"]
        )
        self._barred = torch.zeros(network.config.vocab_size, device=device)
        self._barred[list(generation.suppress_tokens or ())] = -math.inf  # Such as "[" and "♪".
        self._barred[self._end + 1 :] = -math.inf

    def _start_tokens(self, name: str, language: str, generation: Any) -> list[int]:
        tags = [tag[2:-2] for tag in getattr(generation, "lang_to_id", None) or ()]
        code = closest_language(language_code(language), tags or ["en"])
        if code is None:
            raise UserError(
                f"'{name}' does not hear {language_name(language)}. Give a multilingual Whisper, "
                "such as openai/whisper-base, or another source language."
            )
        task = [f"<|{code}|>", "<|transcribe|>"] if tags else []
        return self._tokenizer.convert_tokens_to_ids(
            ["<|startoftranscript|>", *task, "<|notimestamps|>"]
        )

    def tokens(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(f" {text}", add_special_tokens=False))

    def _encode(self, audio: np.ndarray) -> Tensor:
        """transformers' own forward pass takes nothing shorter than the whole window."""
        seconds = _ROUNDING_SECONDS * math.ceil(
            (len(audio) / RATE + _SILENCE_SECONDS) / _ROUNDING_SECONDS
        )
        samples = RATE * min(max(seconds, _LEAST_SECONDS), WINDOW_SECONDS)
        mel = self._features(audio, sampling_rate=RATE, max_length=samples, return_tensors="pt")
        encoder = self._encoder
        hidden = mel.input_features.to(encoder.conv1.weight)
        hidden = gelu(encoder.conv2(gelu(encoder.conv1(hidden)))).transpose(1, 2)
        hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]
        with attention_kernels(hidden.device):
            for layer in encoder.layers:
                hidden = layer(hidden, None)
        return encoder.layer_norm(hidden).to(self._decoder.dtype)

    @torch.inference_mode()
    def transcribe(self, audio: np.ndarray, context: str, draft: Sequence[int] = ()) -> Transcript:
        """Greedily. `context` was said before the window. As much of `draft` as the model would
        write again is confirmed in one pass."""
        memory, cache = self._encode(audio), None

        def scores(tokens: Sequence[int], first: int) -> Tensor:
            nonlocal cache
            given = torch.tensor([tokens], device=memory.device)
            with attention_kernels(memory.device):
                output = self._decoder(given, encoder_hidden_states=memory, cache=cache)
            cache = output.past_key_values
            return self.network.proj_out(output.last_hidden_state[0, first:]).float()

        before = [self._previous, *self.tokens(context)[-_CONTEXT_TOKENS:]] if context else []
        opening = scores([*before, *self._start, *draft], len(before))
        silent = float(opening[0].softmax(0)[self._start[-1] - 1])
        most = _SPARE_TOKENS + _TOKENS_PER_SECOND * len(audio) // RATE
        rows, guessed = opening[len(self._start) - 1 :], list(draft)
        tokens: list[int] = []
        total = 0.0
        while len(tokens) < most:
            best, chosen = (x.tolist() for x in (rows + self._barred).log_softmax(1).max(1))
            agreed = next((i for i, t in enumerate(guessed) if t != chosen[i]), len(guessed))
            tokens, total = tokens + chosen[: agreed + 1], total + sum(best[: agreed + 1])
            if tokens[-1] == self._end:
                tokens.pop()
                break
            if looped := _loop(tokens):
                del tokens[-looped:]
                break
            if agreed < len(guessed):
                assert cache is not None
                cache.self_attention_cache.crop(agreed - len(guessed))
            guessed = _continuation(draft, tokens)
            rows = scores([tokens[-1], *guessed], 0)
        if silent > _NO_SPEECH and total / (len(tokens) + 1) < _UNSURE:
            return Transcript("", ())
        return Transcript(self._tokenizer.decode(tokens).strip(), tuple(tokens))


def _continuation(draft: Sequence[int], tokens: Sequence[int]) -> list[int]:
    """The rest of the draft, if the tokens have come back to it after a changed word."""
    near = range(max(len(tokens) - 3, 1), min(len(tokens) + 3, len(draft)))
    return next((list(draft[at:]) for at in near if draft[at - 1] == tokens[-1]), [])


def _loop(tokens: list[int]) -> int:
    """How many last tokens only repeat a phrase, if the model is stuck on one."""
    for size in range(1, _LONGEST_PHRASE + 1):
        copies = max(_REPEATS - size // 3, 3) * (2 if size == 1 else 1)
        if tokens[-size * copies :] == tokens[-size:] * copies:
            return size * (copies - 1)
    return 0
