"""Telling which column of a table holds which language."""

import re
from collections.abc import Sequence

from simultrans.data.languages import is_language_label, language_code

_SOURCE_NAMES = ("source", "src", "original", "input")
_TARGET_NAMES = ("target", "tgt", "trg", "translation", "reference", "ref", "output")
_LONGEST_HEADER = 60
_HEADER_WORDS = 4
_FILLERS = frozenset({"text", "sentence", "sentences"})


def _key(cell: str) -> str:
    """`Source Text` is `source`, and `text_en` is `en`."""
    words = re.split(r"[\s_-]+", cell.strip().lower())
    return " ".join(word for word in words if word not in _FILLERS) or ("text" if cell else "")


def _language(cell: str) -> str | None:
    """The code of the language that a header names: `de-de`, `German (DE)`, `Target [deu]`."""
    parts = [_key(part) for part in re.split(r"[()\[\]:/]", cell[:_LONGEST_HEADER])]
    for part in filter(None, parts):
        words = [word for word in part.split() if word not in _SOURCE_NAMES + _TARGET_NAMES]
        if words and not is_language_label("_".join(words)):
            return None
        if words:
            return language_code("_".join(words))
    return None


def find_columns(
    header: Sequence[str], languages: Sequence[str], names: Sequence[str] = ()
) -> list[int] | None:
    """The position of each language in `header`, or None if this row does not name them all."""
    keys = [_key(cell) for cell in header]

    def position(cells: Sequence[str | None], *aliases: str) -> int | None:
        return next((cells.index(alias) for alias in aliases if alias in cells), None)

    if names:
        found = [position(keys, _key(name)) for name in names]
    else:
        codes = [_language(cell) for cell in header]
        roles = [_SOURCE_NAMES, _TARGET_NAMES] if len(languages) == 2 else [_SOURCE_NAMES]
        found = []
        for language, role in zip(languages, roles, strict=True):
            options = (
                position(keys, _key(language)),
                position(codes, language_code(language)),
                position(keys, *role, "text"),
            )
            found.append(next((option for option in options if option is not None), None))
    distinct = [column for column in dict.fromkeys(found) if column is not None]
    return distinct if len(distinct) == len(found) else None


def may_be_header(row: Sequence[str], languages: Sequence[str]) -> bool:
    """Whether a row that `find_columns` cannot read may still be saying which column is which."""
    own = set(map(language_code, languages))
    cells = list(filter(None, row))
    named = [_language(cell) for cell in cells]
    if all(named) or own & set(named):
        return True
    if any(len(cell.split()) > _HEADER_WORDS or cell[-1] in ".!?" for cell in cells):
        return False
    # "Text in English" shares words with its partner, and "English is fun" does not.
    words = [set(cell.lower().split()) for cell in cells]
    if min(map(len, words)) > 2 and not set.intersection(*words):
        return False
    # "I speak German" and its translation mention the same language. Headers mention one each.
    mentioned = [own & set(map(language_code, _mentions(cell))) for cell in cells]
    return len(set(map(frozenset, mentioned))) > 1


def _mentions(cell: str) -> list[str]:
    """A short code counts only in capitals or beside a mark, as "de" and "en" are words too."""
    words = re.findall(r"[^\W\d_]+", cell[:_LONGEST_HEADER])
    plain = cell.split()
    return [
        word.lower()
        for word in words
        if (len(word) > 3 or word.isupper() or word not in plain)
        and is_language_label(word.lower())
    ]
