"""Verbatim words as they are to be read: no hesitations or stutters, and numbers in digits.

A word that may have been meant stays.
"""

from collections.abc import Sequence

from simultrans.live.text.lexicon import function_words
from simultrans.live.text.normalise import as_first_word, is_hesitation, spoken_number
from simultrans.live.text.words import edges
from simultrans.speech.words import SENTENCE_MARKS, HeardWord

# The words that no sentence has twice in a row. Not "that", "had", "is", "in", "to", "her", "it" or
# "you", nor "die", "das", "sie", "nous" or "vous".
_NEVER_TWICE = {
    "en": """a an the i we he she they my our your their and but or if of with from because when
    i'm i've i'll i'd we're we've we'll you're they're he's she's it's that's there's
    doesn't didn't isn't""",
    "de": "ich wir er ein eine einen einem einer und aber oder wenn weil dass",
    "fr": "je j'ai il ils un une et mais ou du des c'est",
}
_STUTTERED = {language: frozenset(words.split()) for language, words in _NEVER_TWICE.items()}
_MODALS = frozenset({"can't", "don't", "might", "must", "should", "won't"})
_LONGEST_RESTART = 3  # In words.
_LONGEST_FRAGMENT = 2  # In letters.
_COMMON_WORDS = 1000
_SMALL_WORDS = 30
_CAPITALISED = frozenset({"i", "sie", "a"})


def fluent(words: Sequence[HeardWord], language: str, earlier: str) -> list[HeardWord]:
    """`earlier` is the text before them. Each word that stays keeps its time."""
    before = earlier.split()
    kept = _without_hesitations(words, language, before)
    kept = _without_restarts(kept, language)
    kept = _with_digits(kept, language, before)
    said = {word.time: place for place, word in enumerate(words)}
    for place, word in enumerate(kept):
        last = kept[place - 1].text if place else earlier
        follows_cut = said[word.time] > (said[kept[place - 1].time] + 1 if place else 0)
        if follows_cut and (not last or last.endswith(SENTENCE_MARKS)):
            capital = as_first_word(word.text.strip(), language, lambda _: False)
            kept[place] = word._replace(text=f" {capital}")
    return kept


def with_fitting_case(words: Sequence[HeardWord], language: str, earlier: str) -> list[HeardWord]:
    """A word's case may not fit the mark before it, if that was settled by an earlier guess."""
    kept = list(words)
    for place, word in enumerate(words):
        before = words[place - 1].text if place else earlier
        core = word.text.strip()
        is_small = core.lower() in function_words(language, _SMALL_WORDS) - _CAPITALISED
        if before.endswith(",") and is_small and core.istitle():
            kept[place] = word._replace(text=word.text.lower())
        elif before.endswith(("?", "!")):
            kept[place] = word._replace(text=f" {as_first_word(core, language, lambda _: False)}")
    return kept


def _parts(word: HeardWord) -> tuple[str, str]:
    """The word in lower case, and the marks after it."""
    _, core, after = edges(word.text.strip())
    return core.lower(), after


def _without_hesitations(
    words: Sequence[HeardWord], language: str, before: list[str]
) -> list[HeardWord]:
    kept: list[HeardWord] = []
    for word in words:
        text = word.text.strip()
        previous = kept[-1].text if kept else "".join(before[-1:])
        if (not previous or previous.endswith(SENTENCE_MARKS)) and text in (
            "Uh",
            "Um",
            "Äh",
            "Ähm",
            "Euh",
        ):
            text = text.lower()  # Its capital is the sentence's, and makes no name of it.
        if not is_hesitation(text, previous, language):
            kept.append(word)
        elif kept and text.endswith(SENTENCE_MARKS) and not previous.endswith(SENTENCE_MARKS):
            kept[-1] = kept[-1]._replace(text=previous.rstrip(",") + text[-1])
        elif kept and text.endswith(","):  # The commas were there for its sake.
            kept[-1] = kept[-1]._replace(text=previous.removesuffix(","))
    return kept


def _without_restarts(words: list[HeardWord], language: str) -> list[HeardWord]:
    kept = []
    place = 0
    while place < len(words):
        if size := _false_start(words[place : place + 2 * _LONGEST_RESTART + 1], language):
            place += size
        else:
            kept.append(words[place])
            place += 1
    return kept


def _false_start(words: list[HeardWord], language: str) -> int:
    """How many of the first words are broken off and begun again, to run on the second time."""
    if language not in _STUTTERED or len(words) < 2:
        return 0
    cores, marks = zip(*map(_parts, words), strict=True)
    common = function_words(language, _COMMON_WORDS)
    if words[0].text.islower() and len(cores[0]) <= _LONGEST_FRAGMENT and marks[0] in ("", "-"):
        is_word = len(cores[0]) > 1 and cores[0] in common
        is_letter_word = cores[0] in ("a", "y", "à", "x")
        is_start = cores[1].startswith(cores[0]) and cores[1] != cores[0]
        if is_start and cores[0].isalpha() and not (is_word or is_letter_word):
            return 1
    small = function_words(language) | _STUTTERED[language] | _MODALS
    for size in range(1, min(_LONGEST_RESTART, (len(words) - 1) // 2) + 1):
        phrase = cores[:size]
        runs_on = not any(marks[: size - 1] + marks[size : 2 * size])
        if phrase != cores[size : 2 * size] or not runs_on or marks[size - 1] not in ("", ",", "-"):
            continue
        if size == 1 and words[1].text.strip() == "A":  # As in "an A A battery".
            continue
        is_plain = all(core in small for core in phrase)
        # "On and on and on" is meant.
        if phrase[0] in _STUTTERED[language] if size == 1 else is_plain and "and" not in phrase:
            return size
    return 0


def _with_digits(words: list[HeardWord], language: str, before: list[str]) -> list[HeardWord]:
    texts = [word.text.strip() for word in words]
    kept = []
    place = 0
    while place < len(words):
        previous = [*before[-2:], *texts[:place]]
        size, digits = spoken_number(texts[place:], previous, language, True) or (0, "")
        word = words[place]
        kept.append(
            word._replace(text=f" {digits}", end=words[place + size - 1].end) if size else word
        )
        place += size or 1
    return kept
