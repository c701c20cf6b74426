"""Languages as people type them: `de`, `deu`, `German`, `de-DE`, `deu_Latn`, `zh-Hans`.

A *label* is what was typed, in lower case and with underscores. Corpora and models keep theirs, as
it names their files, and it may be made up. Labels are compared through their BCP 47 tags.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

import langcodes

from simultrans.errors import UserError

_LABEL = r"[^\W\d_]\w*"
_SUBTAG = r"[a-z]{4}|[a-z]{2}|\d{3}"  # A script or a region.
# As corpora and models use them. NLLB has one kind of Pashto and of Quechua.
_CUSTOMARY = {"jap": "ja", "jp": "ja", "pob": "pt-BR", "pbt_arab": "ps", "quy_latn": "qu"}
_SAME_CODE = {"nb": "no", "tl": "fil"}
_SAME_SCRIPT = {"Hang": "Kore", "Hani": "Hans"}
_UNSPACED = frozenset({"ja", "zh", "yue", "th", "km", "lo", "my"})
_SAME_LANGUAGE = 9  # The largest langcodes distance that is a matter of region alone.
_RELATED = 60


def parse_language(text: str) -> str:
    label = re.sub(r"[- ]", "_", text.strip().lower())
    if not re.fullmatch(_LABEL, label):
        raise UserError(f"'{text}' is not a language. Give a code such as en.")
    return label


def parse_pair(pair: str) -> tuple[str, str]:
    """The two labels. Hyphens inside a language, as in `en-US-zh-Hans`, are told by their place."""
    parts = re.split("[:>]" if re.search("[:>]", pair) else "-", pair.strip().replace("->", ">"))
    cuts = [(parts[:i], parts[i:]) for i in range(1, len(parts))]
    if len(cuts) > 1:
        cuts = [cut for cut in cuts if all(map(_is_one_language, cut))]
    if len(cuts) > 1:  # As in en-de-DE, where case tells the region from the language.
        cuts = [cut for cut in cuts if not any(part.islower() for side in cut for part in side[1:])]
    labels = [re.sub(r"[- ]", "_", "_".join(side).lower()) for cut in cuts for side in cut]
    if (
        len(labels) != 2
        or len(set(labels)) != 2
        or not all(re.fullmatch(_LABEL, x) for x in labels)
    ):
        raise UserError(
            f"'{pair}' is not a language pair. Give two different codes, as in en-de, or with a "
            "colon between them, as in en-US:zh-Hans."
        )
    return labels[0], labels[1]


def _is_one_language(parts: list[str]) -> bool:
    subtags = all(re.fullmatch(_SUBTAG, part.lower()) for part in parts[1:])
    return subtags and langcodes.tag_is_valid("-".join([language_tag(parts[0]), *parts[1:]]))


@lru_cache(1024)
def language_tag(label: str) -> str:
    """The shortest BCP 47 tag: `de` for `deu_Latn`. A made-up label is returned as it is."""
    label = _CUSTOMARY.get(label.lower(), label)
    if langcodes.tag_is_valid(label):
        return langcodes.standardize_tag(label, macro=True)
    if len(label) > 3:
        try:
            return langcodes.find(label.replace("_", " ")).to_tag()
        except LookupError:
            pass
    return label


def language_code(label: str) -> str:
    """Without script and region."""
    return language_tag(label).partition("-")[0]


def is_language_label(label: str) -> bool:
    """Whether it is just the name or the code of a major language, and not any text that starts
    with one. Thousands of minor codes are also words."""
    first, *rest = label.split("_")
    code = language_code(first)
    known = len(code) == 2 and langcodes.tag_is_valid(code)
    return known and (not rest or _is_one_language([first, *rest]))


def short_tag(label: str) -> str:
    """Without its region, and with its script only if that is not the usual one: `zh-Hant`."""
    code = language_code(label)
    tag = language_tag(label)
    if not langcodes.tag_is_valid(tag):
        return label
    script = langcodes.get(tag).maximize().script
    return code if script == langcodes.get(code).maximize().script else f"{code}-{script}"


def language_name(label: str) -> str:
    """In English."""
    code = language_code(label)
    return langcodes.get(code).display_name() if langcodes.tag_is_valid(code) else label


def full_name(label: str) -> str:
    """In English, with its script and its region if they are given."""
    tag = language_tag(label)
    return langcodes.get(tag).display_name() if langcodes.tag_is_valid(tag) else label


def stored_label(label: str, regional: bool = False) -> str:
    """One spelling for all the ways of typing a language. Its usual script goes, and so does its
    region, unless the model tells regions apart."""
    tag = language_tag(label)
    region = langcodes.get(tag).territory if regional and langcodes.tag_is_valid(tag) else None
    return "_".join(filter(None, (short_tag(label), region))).lower().replace("-", "_")


def is_unspaced(label: str) -> bool:
    return language_code(label) in _UNSPACED


def closest_language(label: str, offered: Iterable[str]) -> str | None:
    """Whichever of `offered` is the same language in the same script, if any."""
    distances = {other: _distance(label, other) for other in offered}
    best = min(distances, key=distances.__getitem__, default=None)
    return best if best is not None and distances[best] <= _SAME_LANGUAGE else None


def nearest_languages(label: str, offered: Iterable[str]) -> list[str]:
    """Those of `offered` that its speakers are likeliest to read, the nearest first."""
    tags = {other: language_tag(other) for other in offered}
    if not langcodes.tag_is_valid(wanted := language_tag(label)):
        return []
    distances = {
        other: 0
        if language_code(other) == language_code(label)
        else langcodes.tag_distance(wanted, tag)
        for other, tag in tags.items()
        if langcodes.tag_is_valid(tag)
    }
    return sorted((o for o in distances if distances[o] <= _RELATED), key=distances.__getitem__)[:3]


def same_pair(one: Iterable[str], other: Iterable[str]) -> bool:
    return all(closest_language(a, [b]) for a, b in zip(one, other, strict=True))


def _distance(wanted: str, offered: str) -> int:
    if wanted.lower() == offered.lower():
        return -3
    tags = language_tag(wanted), language_tag(offered)
    if tags[0] == tags[1]:
        return -2
    # langcodes would also take a language that the same people can read, or another script.
    if not all(map(langcodes.tag_is_valid, tags)) or _written(tags[0]) != _written(tags[1]):
        return _SAME_LANGUAGE + 1
    return min(langcodes.tag_distance(*tags), _SAME_LANGUAGE) + (
        bool(langcodes.get(tags[1]).territory) - 1
    )


def _written(tag: str) -> tuple[str, str]:
    """Its language and its script."""
    code = tag.partition("-")[0]
    script = langcodes.get(tag).maximize().script or ""
    return _SAME_CODE.get(code, code), _SAME_SCRIPT.get(script, script)
