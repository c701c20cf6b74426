"""Speech in, with the real Parakeet."""

import json

import numpy as np
import pytest
import torch
from recording import SAID, case, hear, music, samples, settled, silence

from benchmarks.speech import word_error_rate
from simultrans.errors import UserError
from simultrans.models.parakeet import Window
from simultrans.speech.audio import RATE
from simultrans.speech.offline import transcribe
from simultrans.speech.parakeet.search import Search
from simultrans.speech.recogniser import load_recogniser
from simultrans.speech.words import text_of

pytestmark = pytest.mark.slow
NAME = "nvidia/parakeet-tdt-0.6b-v3"


@pytest.fixture(scope="module")
def parakeet():
    return load_recogniser(NAME)


@pytest.fixture(scope="module")
def spoken():
    return np.concatenate([samples(), silence(1)])


def test_a_backlog_and_a_restart_give_the_same_words_and_music_gives_none(parakeet, spoken):
    transcriber = parakeet.transcriber(["en"])
    assert not any(
        g.text or g.draft for g in hear(transcriber, np.concatenate([silence(2), music(4)]))
    )
    live = hear(parakeet.transcriber(["en"]), spoken)
    assert word_error_rate(settled(live), SAID) == 0 and any(given.draft for given in live)

    first = parakeet.transcriber(["en"])
    before = list(first.feed(spoken[: 6 * RATE], 9))
    assert before == live[: len(before)] and 0 < len(settled(before)) < len(settled(live))
    second = parakeet.transcriber(["en"])
    start = second.restore(json.loads(json.dumps(first.state())))
    assert word_error_rate(settled([*before, *second.feed(spoken[start:])]), SAID) == 0


def test_speakers_in_one_batch_get_what_each_would_alone(parakeet, spoken):
    encode = parakeet.network.encode
    start, short, long = (parakeet.features(spoken[: seconds * RATE]) for seconds in (1, 2, 3))
    windows = [Window(short), Window(long, encode([Window(start)])[0], (2, 6))]
    for window, together in zip(windows, encode(windows), strict=True):
        assert torch.allclose(encode([window])[0][-1].outputs, together[-1].outputs, atol=1e-3)


def test_a_name_is_written_if_it_was_said_and_never_else(parakeet):
    audio = case("quiet")[: 6 * RATE]
    unsaid = ", ".join(
        f"{a}{b}" for a in ("Pro", "Tru", "Blo", "Me") for b in ("ducet", "prin", "diat", "kowski")
    )
    plain, informed = (
        text_of(parakeet.hear(audio, "en", about))
        for about in ("", f"{unsaid}. " * 9 + "Blockbooks")
    )
    assert "block books" in plain and informed == plain.replace("block books", "Blockbooks")


def test_speech_that_got_no_words_is_heard_again(parakeet, spoken, monkeypatch):
    """The transducer is made to fall silent for good after a sentence, as it sometimes does."""
    words = Search.words

    def stuck(self, prediction, continues):
        found = words(self, prediction, continues)
        ends = [i for i, each in enumerate(found, 1) if "museum" in each.word.text.lower()]
        is_after = (
            continues and not ends and not any("welcome" in f.word.text.lower() for f in found)
        )
        return [] if is_after and not fresh else found[: ends[0]] if ends else found

    def forget(self):
        fresh.extend(word for word in self._earlier if "museum" in word.lower())
        original(self)

    fresh = []
    transcriber = parakeet.transcriber(["en"])
    original = type(transcriber)._forget
    monkeypatch.setattr(Search, "words", stuck)
    monkeypatch.setattr(type(transcriber), "_forget", forget)
    assert word_error_rate(settled(hear(transcriber, spoken)), SAID) < 12 and fresh
    assert word_error_rate(text_of(transcribe(parakeet, [spoken], "en", "")), SAID) < 12


def test_the_language_is_told_among_several_and_one_that_it_lacks_is_refused(parakeet, spoken):
    heard = hear(parakeet.transcriber(["de", "fr", "en"]), spoken)
    assert {given.language for given in heard if given.text} == {"en"}
    with pytest.raises(UserError, match=r"does not hear Japanese.*Whisper"):
        parakeet.transcriber(["ja"])
    with pytest.raises(UserError, match="is for Whisper"):
        load_recogniser(NAME, full_window=True)


@pytest.mark.long
def test_a_wrong_language_is_named_once(parakeet, spoken):
    warnings = []
    hear(parakeet.transcriber(["de"], warn=warnings.append), np.concatenate([spoken] * 4))
    assert len(warnings) == 1 and "like English, not German" in warnings[0]
