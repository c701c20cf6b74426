"""Whisper's words for one window of audio."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers

from simultrans.data.languages import closest_language, is_unspaced, language_code, language_name
from simultrans.errors import UserError
from simultrans.models.int8 import has_int8
from simultrans.models.whisper import EncodedAudio, KeysValues, WhisperNetwork, first
from simultrans.nmt.pretrained import hub
from simultrans.speech.audio import RATE
from simultrans.speech.names import name_boosts
from simultrans.speech.whisper.names import respelt, with_names
from simultrans.speech.words import HeardWord, text_of

WINDOW_SECONDS = 30
_FRAMES_PER_SECOND = 50
# Whisper learnt from 30 s at a time. Up to this width it is known to do with much less.
_SILENCE_SECONDS = 1.0
_LEAST_SECONDS = 6
_WIDEST_SHORTENED = 768
_MULTILINGUAL_TOKENS = 51_865
# Of the 448 that Whisper takes, these leave enough for four seconds in any script.
_CONTEXT_TOKENS = 96
_EARLIER_TOKENS = 32
_KNOWN_TOKENS = 160
_TOKENS_PER_SECOND = 50  # Georgian needs 36.
_FRESH_TOKENS = 4  # So many of the last known ones are always decoded again.
# Whisper's own thresholds.
_NO_SPEECH = 0.6
_UNSURE = -1.0
_REWIND_SECONDS = 1.0
_TOKEN_SECONDS = 0.2
_LONGEST_WORD = 1.0  # In seconds.
_REPEATS = 4


class Question(NamedTuple):
    """Asks for the words of a window that follow those already known."""

    language: str
    until: float  # Seconds into the window. A word that runs past this is left out.
    known: str = ""  # The window's first words.
    earlier: str = ""  # What was said before the window.
    context: str = ""  # What the talk is about. It may change a word's spelling, and adds none.
    expected: str = ""  # What probably follows. It saves time, and changes no answer.


class _Token(NamedTuple):
    id: int
    time: float
    log_probability: float


# With a context and without: the tokens that were last given, and the decoder's state for them.
_Decoded = dict[bool, tuple[list[int], list[KeysValues]]]


class WhisperModel:
    def __init__(self, name: str, config: Any, device: torch.device, full_window: bool) -> None:
        self.name = name
        self.tokenizer = hub.load_tokenizer(name)
        self._features = hub.pretrained(transformers.WhisperFeatureExtractor, name)
        on_cpu = device.type == "cpu"
        self._shortens = on_cpu and config.d_model <= _WIDEST_SHORTENED and not full_window
        dtype = torch.float32 if on_cpu else torch.float16
        model = hub.load_network(transformers.WhisperForConditionalGeneration, name, dtype=dtype)
        generation = model.generation_config
        heads = getattr(generation, "alignment_heads", None) or ()
        # A distilled model may list the heads of the deeper one that it was made from.
        heads = heads if all(layer < config.decoder_layers for layer, _ in heads) else ()
        model = model.to(device).eval().requires_grad_(False)
        self.network = WhisperNetwork(model, heads, on_cpu and has_int8())
        names = ("endoftext", "startofprev", "startoftranscript", "transcribe", "notimestamps")
        self.end, self.previous, self.start, self.task, self.untimed = (
            self.tokenizer.convert_tokens_to_ids([f"<|{name}|>" for name in names])
        )
        # The vocabulary tells, as a fine-tuned model's generation config often lists no languages.
        tags = (
            range(self.start + 1, self.task - 1)
            if config.vocab_size >= _MULTILINGUAL_TOKENS
            else ()
        )
        self.tags = {self.tokenizer.convert_ids_to_tokens(tag)[2:-2]: tag for tag in tags}
        self.barred = torch.zeros(config.vocab_size, device=device)
        self.barred[list(generation.suppress_tokens or ())] = -math.inf  # Such as "[" and "♪".
        self.barred[self.end + 1 :] = -math.inf
        pieces = self.tokenizer.convert_ids_to_tokens(range(self.end))
        self.opens = [piece.startswith("Ġ") for piece in pieces] + [True]  # A space, in bytes.
        self.word_starts = self.barred.clone()
        self.word_starts[: self.end + 1][~torch.tensor(self.opens, device=device)] = -math.inf

    def language(self, label: str) -> str:
        if code := closest_language(language_code(label), self.tags or ["en"]):
            return code
        raise UserError(
            f"'{self.name}' does not hear {language_name(label)}. Give a multilingual Whisper, "
            "such as openai/whisper-base, or another source language."
        )

    def tokens(self, text: str) -> list[int]:
        """Users' text stays text, though it may spell a special token."""
        options = {"add_special_tokens": False, "split_special_tokens": True}
        return self.tokenizer.encode(text, **options) if text else []

    @torch.inference_mode()
    def encode(
        self, audio: np.ndarray, earlier: "WhisperWindow | None" = None, again: float = 0
    ) -> "WhisperWindow":
        """Given an `earlier` window of their start, it reuses all but its last `again` seconds."""
        seconds = max(len(audio) / RATE + _SILENCE_SECONDS, _LEAST_SECONDS)
        seconds = (
            min(math.ceil(5 * seconds) / 5, WINDOW_SECONDS) if self._shortens else WINDOW_SECONDS
        )
        mel = self._features(
            audio, sampling_rate=RATE, max_length=round(RATE * seconds), return_tensors="pt"
        )
        kept = int((earlier.seconds - again) * _FRAMES_PER_SECOND) if earlier else 0
        reused = (earlier.encoded, kept) if earlier and kept > 0 and self._shortens else ()
        encoded = self.network.encode(mel.input_features[0], *reused)
        decoded = earlier.decoded if earlier and reused else {}
        return WhisperWindow(self, encoded, len(audio) / RATE, dict(decoded))


class WhisperWindow:
    def __init__(
        self, whisper: WhisperModel, encoded: EncodedAudio, seconds: float, decoded: _Decoded
    ) -> None:
        self.decoded = decoded
        self._whisper = whisper
        self.encoded = encoded
        self.seconds = seconds
        self._memory = encoded.memory

    @torch.inference_mode()
    def languages(self) -> dict[str, float]:
        whisper = self._whisper
        network = self._whisper.network
        if not whisper.tags:
            return {}
        logits = network.logits(network.decode(self._memory, [whisper.start], ())[0])[0]
        chances = logits[list(whisper.tags.values())].softmax(0).tolist()
        return dict(zip(whisper.tags, chances, strict=True))

    @torch.inference_mode()
    def transcribe(self, question: Question) -> list[HeardWord]:
        words = self._words(question)
        if not question.context:
            return words
        names = name_boosts(question.context, question.language)
        if any(names.over(word.text) or names.has(word.text) for word in words):
            # Whisper may recite its prompt, or mix it into other words. So the same audio is heard
            # again without it.
            plain = self._words(question._replace(context="", expected=text_of(words)))
            words = respelt(plain, words, names)
        return with_names(words, names, cache(self._score))

    def _score(self, before: str, text: str) -> float:
        """The log-probability of a text, with the context and after the words that were known."""
        whisper = self._whisper
        network = whisper.network
        given, past = self.decoded[True]
        own = whisper.tokens(text)
        new = [given[-1], *whisper.tokens(before), *own[:-1]]
        if len(given) + len(new) > network.most_tokens:
            return -math.inf
        past = [first(layer, len(given) - 1) for layer in past]
        states = network.decode(self._memory, new, past)[0][-len(own) :]
        scores = (network.logits(states) + whisper.barred).log_softmax(1)
        return float(scores[range(len(own)), own].sum())

    def _words(self, question: Question) -> list[HeardWord]:
        tokens, cut = self._decode(question)
        whisper = self._whisper
        unspaced = is_unspaced(question.language)
        groups: list[list[_Token]] = []
        for token in tokens:
            whole = unspaced and groups and "\ufffd" not in self._spell(groups[-1])
            if not groups or whole or whisper.opens[token.id]:
                groups.append([])
            groups[-1].append(token)
        words = [self._word(group) for group in groups[: len(groups) - cut]]
        return [word for word in words if word.text.strip() and "\ufffd" not in word.text]

    def _word(self, tokens: Sequence[_Token]) -> HeardWord:
        probability = math.exp(sum(token.log_probability for token in tokens))
        start = tokens[0].time
        spoken = [token.time for token in tokens if any(map(str.isalnum, self._spell([token])))]
        end = min(max([start, *spoken]), start + _LONGEST_WORD) + _TOKEN_SECONDS
        return HeardWord(self._spell(tokens), start, probability, end)

    def _spell(self, tokens: Sequence[_Token]) -> str:
        return self._whisper.tokenizer.decode([token.id for token in tokens])

    def _decode(self, question: Question) -> tuple[list[_Token], bool]:
        """Greedily, while attention moves on through the audio. As much of what is expected as
        the model would write is confirmed in one pass. Also says if the last word is unfinished."""
        whisper = self._whisper
        network = self._whisper.network
        prompt = whisper.tokens(f" {question.context}".rstrip())[:_CONTEXT_TOKENS]
        prompt += whisper.tokens(question.earlier)[-_EARLIER_TOKENS:]
        task = [whisper.tags[question.language], whisper.task] if whisper.tags else []
        opening = [whisper.previous, *prompt] if prompt else []
        known = whisper.tokens(question.known)[-_KNOWN_TOKENS:]
        given = [*opening, whisper.start, *task, whisper.untimed, *known]
        most = min(int(_TOKENS_PER_SECOND * self.seconds), network.most_tokens - len(given) - 1)
        expected = whisper.tokens(question.expected)
        guessed = expected[:most]
        before, past = self.decoded.get(bool(question.context), ([], []))
        fresh = min(len(known), _FRESH_TOKENS)
        kept = min(len(before), len(given) - fresh - 1 if known else len(opening))
        kept = next((i for i in range(kept) if before[i] != given[i]), kept)
        past = [first(layer, kept) for layer in past]
        states, attention, past = network.decode(self._memory, given[kept:] + guessed, past)
        self.decoded[bool(question.context)] = given, past
        silent = not known and self._no_speech(states[len(opening) - kept]) > _NO_SPEECH
        times = self._times(attention[len(given) - kept - fresh - 1 :])
        reached = float(np.median(times[:fresh])) if known else 0.0
        states = states[len(given) - kept - 1 :]
        times = times[fresh:]
        tokens: list[_Token] = []
        behind = 0  # The last so many tokens lie well before an earlier word.
        while True:
            scores = network.logits(states) + whisper.barred
            if known and not tokens and not is_unspaced(question.language):
                scores[0] += whisper.word_starts
            best, chosen = (x.tolist() for x in scores.log_softmax(1).max(1))
            agreed = next((i for i, t in enumerate(guessed) if t != chosen[i]), len(guessed))
            for token in map(_Token, chosen[: agreed + 1], times, best):
                spoken = token.id != whisper.end and any(map(str.isalnum, self._spell([token])))
                if token.id == whisper.end or (spoken and token.time > question.until):
                    unsure = tokens and np.mean([t.log_probability for t in tokens]) < _UNSURE
                    if silent and unsure:
                        return [], False
                    return tokens, bool(tokens) and not whisper.opens[token.id]
                tokens.append(token)
                behind = behind + 1 if token.time < reached - _REWIND_SECONDS else 0
                if len(tokens) > 1 and not behind:
                    reached = max(reached, min(token.time, tokens[-2].time))
                if looped := (behind if behind > 2 else _loop(known + [t.id for t in tokens])):
                    return tokens[: max(len(tokens) - looped, 0)], False
            if len(tokens) >= most:
                return tokens, True
            kept = len(given) + len(tokens) - 1
            past = [first(layer, kept) for layer in past]
            guessed = _continuation(expected, [token.id for token in tokens])[: most - len(tokens)]
            states, attention, past = network.decode(self._memory, [tokens[-1].id, *guessed], past)
            times = self._times(attention)

    def _no_speech(self, state: torch.Tensor) -> float:
        chances = self._whisper.network.logits(state[None]).softmax(1)
        return float(chances[0, self._whisper.untimed - 1])

    @staticmethod
    def _times(attention: torch.Tensor) -> list[float]:
        smooth = torch.nn.functional.avg_pool1d(attention[None], 5, 1, 2)[0]
        return (smooth.argmax(1) / _FRAMES_PER_SECOND).tolist()


def _continuation(expected: Sequence[int], tokens: Sequence[int]) -> list[int]:
    """The rest of what was expected, if the tokens have come back to it after a changed word."""
    near = range(max(len(tokens) - 3, 1), min(len(tokens) + 3, len(expected)))
    return next((list(expected[at:]) for at in near if expected[at - 1] == tokens[-1]), [])


def _loop(tokens: list[int]) -> int:
    """How many last tokens only repeat a phrase, if the model is stuck on one."""
    for size in range(1, len(tokens) // 3 + 1):
        copies = max(_REPEATS - size // 3, 3) * (2 if size == 1 else 1)
        if tokens[-size * copies :] == tokens[-size:] * copies:
            return size * (copies - 1)
    return 0
