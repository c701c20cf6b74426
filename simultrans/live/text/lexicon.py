"""What the live session knows of a language's words, from wordfreq's lists."""

from functools import cache

import wordfreq

_FUNCTION_WORDS = 150
MISSING = "\ufffd"  # Stands in a translation for a character that the model cannot write.


def _has_list(language: str) -> bool:
    return language in wordfreq.available_languages("small")


@cache
def function_words(language: str, count: int = _FUNCTION_WORDS) -> frozenset[str]:
    """The commonest words. Empty for a language with no list."""
    known = _has_list(language)
    return frozenset(wordfreq.top_n_list(language, count, "small") if known else ())


@cache
def _accented(language: str) -> dict[str, int]:
    """The ranks of the words that are not all ASCII, or may not be: the lists spell "ß" as "ss"."""
    words = wordfreq.iter_wordlist(language, "small") if _has_list(language) else ()
    return {
        word: rank
        for rank, word in enumerate(words)
        if not word.isascii() or (language == "de" and "ss" in word)
    }


@cache
def accented_letters(language: str) -> str:
    """Those beyond ASCII that the language's words hold. None for a script of thousands."""
    letters = {char for word in _accented(language) for char in word if not char.isascii()}
    if language == "de":
        letters.add("ß")
    return "".join(sorted(filter(str.isalpha, letters))) if len(letters) < 200 else ""


def missing_letter(before: str, after: str, letters: str, language: str) -> str | None:
    """Which of `letters` makes the longest known word, or start of a compound, in the gap."""
    ranks = _accented(language)
    found = []
    if not before and after[:1].isupper() and after[1:2].islower():
        return None
    # Not `word_frequency`, which needs further packages to tokenise Chinese, Japanese or Korean.
    known = wordfreq.get_frequency_dict(language, "small") if _has_list(language) else {}
    stands_alone = (before + after).casefold() in known
    for letter in letters if before else letters.replace("ß", ""):
        word = (before + letter + after).casefold()
        shortest = len(word) if stands_alone else len(before.casefold()) + 1
        sizes = range(len(word), max(shortest, 2) - 1, -1)
        if size := next((size for size in sizes if word[:size] in ranks), 0):
            found.append((-size, ranks[word[:size]], letter))
    return min(found)[2] if found else None
