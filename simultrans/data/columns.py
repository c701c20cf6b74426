"""Telling which column of a table holds which language."""

import re
from collections.abc import Sequence

_LANGUAGE_NAMES = {
    "ar": ("arabic", "ara"),
    "cs": ("czech", "ces"),
    "de": ("german", "deutsch", "deu", "ger"),
    "en": ("english", "englisch", "anglais", "eng", "英語"),
    "es": ("spanish", "español", "spa"),
    "fr": ("french", "français", "francais", "fra"),
    "it": ("italian", "italiano", "ita"),
    "ja": ("japanese", "日本語", "jp", "jpn"),
    "ko": ("korean", "kor"),
    "nl": ("dutch", "nederlands", "nld"),
    "pt": ("portuguese", "português", "por"),
    "ro": ("romanian", "ron"),
    "ru": ("russian", "rus"),
    "zh": ("chinese", "中文", "zho"),
}
_SOURCE_NAMES = ("source", "src", "original", "input")
_TARGET_NAMES = ("target", "tgt", "trg", "translation", "reference", "ref", "output")
_FILLERS = frozenset({"text", "sentence", "sentences"})


def _key(cell: str) -> str:
    """`Source Text` is `source`, `text_en` is `en`, and `en-US` is `en`."""
    words = re.split(r"[\s_-]+", re.sub(r"(?<=^[a-z]{2})[-_][A-Z]{2}$", "", cell.strip()).lower())
    return " ".join(word for word in words if word not in _FILLERS) or ("text" if cell else "")


def find_columns(
    header: Sequence[str], languages: Sequence[str], names: Sequence[str] = ()
) -> list[int] | None:
    """The position of each language in `header`, or None if this row does not name them all."""
    keys = [_key(cell) for cell in header]
    schemes: list[list[tuple[str, ...]]]
    if names:
        schemes = [[(_key(name),) for name in names]]
    else:
        roles = (
            [_SOURCE_NAMES, _TARGET_NAMES] if len(languages) == 2 else [(*_SOURCE_NAMES, "text")]
        )
        own = [(code, *_LANGUAGE_NAMES.get(code, ())) for code in languages]
        schemes = [own, [(*a, *b, "text") for a, b in zip(own, roles, strict=True)]]
    for scheme in schemes:
        found = [
            next((keys.index(name) for name in aliases if name in keys), -1) for aliases in scheme
        ]
        if -1 not in found and len(set(found)) == len(found):
            return found
    return None


def names_languages(row: Sequence[str]) -> bool:
    """Whether every cell is the name of some language."""
    known = {name for code, names in _LANGUAGE_NAMES.items() for name in (code, *names)}
    return all(_key(cell) in known for cell in row)
