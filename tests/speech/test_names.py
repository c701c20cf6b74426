"""A context's names among Whisper's words, with a scripted decoder."""

import pytest

from simultrans.speech.names import NameBoosts, names_in
from simultrans.speech.whisper.names import respelt, with_names
from simultrans.speech.words import HeardWord, text_of

NAMES = NameBoosts("Attention as a Guide. Marco Turchi, Siyu Yuan, Fudan University.", "en")


def heard(text, probability=0.5):
    words = enumerate(text.split())
    return [HeardWord(f" {word}", time, probability, time + 1) for time, word in words]


def decoder(likeliest, next_likeliest, cost):
    return lambda before, text: (
        0 if text in f" {likeliest}" else -cost if text in f" {next_likeliest}" else -30
    )


def test_only_uncommon_words_are_names():
    found = names_in("A talk by Matteo Negri, of the University.", "en")
    assert found == ["Matteo", "Matteo Negri", "Negri"]
    assert names_in("Die große Straße", "de") == []


@pytest.mark.parametrize(
    ("plain", "informed", "wanted"),
    [
        ("with Mark Zurki today", "with Marco Turchi today", "with Marco Turchi today"),
        ("so thank you", "so Attention as a Guide thank you", "so thank you"),
        ("we begin", "Fudan University", "we begin"),
        ("", "Fudan", ""),
        ("in life, humans plan", "in life, Hu Yuma plan", "in life, humans plan"),
    ],
)
def test_a_prompt_may_respell_words_and_not_add_or_spoil_them(plain, informed, wanted):
    assert text_of(respelt(heard(plain), heard(informed), NAMES)).strip() == wanted


@pytest.mark.parametrize(
    ("said", "wanted"),
    [
        ("and Marco Durke.", "and Marco Turchi."),
        ("I am C. Yuan, hello", "I am Siyu Yuan, hello"),
        ("in (Foodan's) lab", "in (Fudan's) lab"),
        ("with Mr. Tur chee, today", "with Mr. Turchi, today"),
        ("at Fudan and Marco Turchi", None),
    ],
)
def test_a_name_replaces_words_that_are_spelt_and_sound_like_it(said, wanted):
    words = with_names(heard(said), NAMES, decoder(said, wanted, 2))
    assert text_of(words).strip() == (wanted or said)
    times = [word.time for word in words]
    assert times == sorted(set(times)) and words[-1].end == len(said.split())
    assert text_of(with_names(heard(said), NAMES, decoder(said, wanted, 20))).strip() == said


def test_a_word_that_was_surely_heard_stays_and_so_does_one_that_is_spelt_otherwise():
    def named(said, probability):
        return text_of(with_names(heard(said, probability), NAMES, decoder(said, "to Fudan", 0)))

    assert named("to Sudan", 0.3) == " to Fudan"
    assert named("to Sudan", 0.99) == " to Sudan" and named("to Baker", 0.3) == " to Baker"
