"""A context's names in place of words that Whisper has misspelt.

A name takes the place only of words that are spelt much as it is, so none can be added.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from simultrans.live.text.placeholders import fold
from simultrans.speech.names import LONGEST_NAME, NameBoosts
from simultrans.speech.words import HeardWord, text_of

# The least share of their letters that two spellings of the same words have, if the decoder came to
# both by itself, and if one is only tried.
_SAME_SOUND = 0.5
_ALIKE = 0.6
_SURE = 0.9  # A probability.
_TRIES = 2  # For the same words.

# The log-probability of a text, after the words before it.
Score = Callable[[str, str], float]


class _Try(NamedTuple):
    likeness: float
    name: str
    start: int  # Of the words that it would replace.
    stop: int


def respelt(
    plain: Sequence[HeardWord], informed: Sequence[HeardWord], names: NameBoosts
) -> list[HeardWord]:
    """The words that were heard with the context, wherever they sound like the `plain` ones and
    are ordinary or the context's own."""
    folded = [[fold(word.text) for word in words] for words in (plain, informed)]
    words: list[HeardWord] = []
    for _, a, b, c, d in SequenceMatcher(None, folded[0], folded[1], autojunk=False).get_opcodes():
        letters = "".join(folded[0][a:b]), "".join(folded[1][c:d])
        alike = SequenceMatcher(None, *letters).ratio() >= _SAME_SOUND
        known = all(names.has(word.text) or not names.over(word.text) for word in informed[c:d])
        words += informed[c:d] if letters[0] == letters[1] or (alike and known) else plain[a:b]
    return words


def with_names(words: Sequence[HeardWord], names: NameBoosts, score: Score) -> list[HeardWord]:
    """Each is taken if the decoder finds it nearly as likely as those words, given the sound."""

    def lead(tried: _Try) -> float:
        heard = text_of(words[tried.start : tried.stop])
        boost = tried.likeness * (names.boosts[tried.name] + names.over(heard))
        before = text_of(words[: tried.start])
        after = text_of(words[tried.stop : tried.stop + 1])
        own = _named(heard, tried.name)
        return boost + score(before, own + after) - score(before, heard + after)

    leads = {
        tried: lead(tried)
        for start in range(len(words))
        for stop in range(start + 1, min(start + LONGEST_NAME, len(words)) + 1)
        for tried in sorted(_tries(words, start, stop, names), reverse=True)[:_TRIES]
    }
    taken: list[_Try] = []
    for tried in sorted(leads, key=leads.__getitem__, reverse=True):
        is_free = all(tried.stop <= other.start or other.stop <= tried.start for other in taken)
        if leads[tried] > 0 and is_free:
            taken.append(tried)
    named = list(words)
    for _, name, start, stop in sorted(taken, key=lambda tried: -tried.start):
        named[start:stop] = _in_place_of(words[start:stop], name)
    return named


def _tries(words: Sequence[HeardWord], start: int, stop: int, names: NameBoosts) -> Iterator[_Try]:
    span = words[start:stop]
    sure = [fold(_parts(word.text)[1]) for word in span if _is_sure(word, names)]
    if len(sure) == len(span):
        return
    heard = fold(_parts(text_of(span))[1])
    matcher = SequenceMatcher(b=heard, autojunk=False)
    for name, letters in names.letters.items():
        only_takes_away = len(span) > 1 and letters in heard and letters != heard
        if not only_takes_away and all(word in letters for word in sure):
            matcher.set_seq1(letters)
            if matcher.quick_ratio() >= _ALIKE and (likeness := matcher.ratio()) >= _ALIKE:
                yield _Try(likeness, name, start, stop)


def _is_sure(word: HeardWord, names: NameBoosts) -> bool:
    """Only a name that holds such a word may replace it."""
    is_name = _parts(word.text)[1] in names.boosts
    return is_name or (word.probability > _SURE and not names.over(word.text))


def _parts(heard: str) -> tuple[str, ...]:
    """The marks before its words, those words, and any possessive and marks after them."""
    found = re.fullmatch(r"(\W*)(.*?)((?:['’]s)?\W*)", heard, re.DOTALL)
    assert found
    return found.groups()


def _named(heard: str, name: str) -> str:
    before, _, after = _parts(heard)
    return before + name + after


def _in_place_of(words: Sequence[HeardWord], name: str) -> list[HeardWord]:
    texts = re.findall(r"\s*\S+", _named(text_of(words), name))
    if len(texts) == len(words):
        return [word._replace(text=text) for word, text in zip(words, texts, strict=True)]
    start = words[0].time
    each = (words[-1].end - start) / len(texts)
    probability = min(word.probability for word in words)
    return [
        HeardWord(text, start + i * each, probability, start + (i + 1) * each)
        for i, text in enumerate(texts)
    ]
