"""What is done to recognised words, with no recogniser."""

import pytest

from simultrans.speech.fluency import fluent, with_fitting_case
from simultrans.speech.languages import drifts
from simultrans.speech.words import HeardWord, gaps, text_of


def heard(text):
    return [HeardWord(f" {word}", time) for time, word in enumerate(text.split())]


@pytest.mark.parametrize(
    ("said", "read"),
    [
        ("Um, right, we, uh, went to the the shop uh.", "Right, we went to the shop."),
        ("I I think it might it might save a b bit.", "I think it might save a bit."),
        ("The the cost is two hundred and fifty euros.", "The cost is 250 euros."),
        ("I don't I don't know, it doesn't doesn't work.", "I don't know, it doesn't work."),
        ("Don't, don't go.", None),
        ("She had had a very, very long day.", None),
        ("I know that that is what it is, is it?", None),
        ("No, no, no. Thank you, thank you.", None),
        ("We can, we can! It goes on and on and on.", None),
        ("Log in in the morning, and take plan B before a about-turn.", None),
        ("It is 5 mm, or 10 um, says Umm Kulthum.", None),
    ],
)
def test_hesitations_and_stutters_go_and_what_was_meant_stays(said, read):
    assert text_of(fluent(heard(said), "en", "")).strip() == (read or said)


def test_german_keeps_its_doubled_words_and_loses_a_capital_in_mid_sentence():
    said = "Die Frau, die die Zeitung las, sagte, Dass Sie sie kennt."
    words = fluent(with_fitting_case(heard(said), "de", ""), "de", "")
    assert text_of(words).strip() == said.replace("Dass", "dass")


def test_english_in_german_speech_is_a_drift_unless_it_is_a_word_or_a_title():
    assert drifts(heard("On the strand with hellblauem Meer"), ["de"])
    assert not drifts(heard("Was will er also in der Bank of America"), ["de"])
    assert not drifts(heard("On the strand with"), ["de", "en"])


def test_a_gap_needs_voice_and_no_word():
    voice = [True] * 250 + [False] * 100  # Eight seconds, and then a silence.
    words = [HeardWord(" a", 0.5, 1, 1.0), HeardWord(" b", 4.0, 1, 7.5)]
    assert list(gaps(words, voice, 0, 0, 1.3)) == [(1, 1.0, 4.0)]


def test_the_time_that_a_number_takes_to_say_is_no_gap():
    voice = [True] * 100
    year, word = (HeardWord(text, 0.5, 1, 0.7) for text in (" 1994", " then"))
    assert not list(gaps([year], voice, 0, 0, 1.3)) and list(gaps([word], voice, 0, 0, 1.3))
