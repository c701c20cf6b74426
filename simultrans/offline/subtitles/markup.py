"""What is text and what is markup in a cue, in each format. ASS is the way from one to another."""

import html
import re
from collections.abc import Callable
from typing import NamedTuple

import pysubs2
from pysubs2.formats.substation import parse_tags

from simultrans.live.formats.captions import SRT

_WORD_JOINER = "\u2060"
_STYLES = {"i": "italic", "b": "bold", "u": "underline", "s": "strikeout"}
_AT_TOP = re.compile(r"\bline:(\d|[1-3]\d%|\d%)(?![\d%])")


class Markup(NamedTuple):
    tag: re.Pattern[str]  # Anything else is text, as "<Enter>" and "{count}" are in SRT.
    line_break: str
    unescape: Callable[[str], str]
    escape: Callable[[str], str]

    def lines(self, raw: str) -> list[str]:
        return re.split(r"\\N" if self.line_break == r"\N" else r"\n|\\N", raw)

    def pieces(self, raw: str) -> list[str]:
        """Text and tags by turns, with text first and last."""
        pieces = self.tag.split(raw)
        pieces[::2] = map(self.unescape, pieces[::2])
        return pieces

    def plain(self, raw: str) -> str:
        return " ".join("".join(self.pieces(" ".join(self.lines(raw)))[::2]).split())


def _from_ass(text: str) -> str:
    return re.sub(r"\\([{}])", r"\1", text.replace(r"\h", " ").replace(r"\n", " "))


def _to_ass(text: str) -> str:
    return re.sub(r"[{}]", r"\\\g<0>", re.sub(r"\\(?=[Nnh])", rf"\\{_WORD_JOINER}", text))


ASS = Markup(re.compile(r"((?<!\\)\{[^{}]*\})"), r"\N", _from_ass, _to_ass)
MARKUPS = {
    "srt": Markup(
        re.compile(r"(</? ?(?:[ibus]|font\b[^<>]*) ?>|\{\\[^{}]*\})", re.IGNORECASE),
        "\n",
        lambda text: html.unescape(text.replace(r"\h", " ")),
        SRT.escape,
    ),
    "vtt": Markup(
        re.compile(r"(<rt>[^<]*(?:</rt>)?|</?(?:[cibuv]|lang|ruby)(?:[. \t][^<>]*)?>|<[\d:.]+>)"),
        "\n",
        html.unescape,
        lambda text: html.escape(text, quote=False),
    ),
}


def markup_of(kind: str) -> Markup:
    """pysubs2 gives every other format in the markup of ASS."""
    return MARKUPS.get(kind, ASS)


def closes(tag: str) -> bool:
    """Whether it belongs to the word before it."""
    return tag.startswith(("</", "<rt")) or bool(re.fullmatch(r"\{(\\[ibus]0|\\r)+\}", tag))


def voice_of(raw: str) -> str:
    found = re.search(r"<v(?:\.\S+)?[ \t]([^<>]+)>", raw)
    return html.unescape(found[1]) if found else ""


def as_ass(raw: str, kind: str, settings: str) -> str:
    """`settings` are a WebVTT cue's."""
    markup = markup_of(kind)

    def tag(text: str) -> str:
        if found := re.fullmatch(r"<(/?) ?([ibus])(?:\.\S+)? ?>", text.lower()):
            return f"{{\\{found[2]}{0 if found[1] else 1}}}"
        if found := re.fullmatch(r'<font color="?#(\w\w)(\w\w)(\w\w)"?>', text.lower()):
            return f"{{\\c&H{found[3]}{found[2]}{found[1]}&}}"
        return "{\\c}" if text.lower() == "</font>" else text if text[0] == "{" else ""

    lines = [
        "".join(tag(piece) if i % 2 else ASS.escape(piece) for i, piece in enumerate(pieces))
        for pieces in map(markup.pieces, markup.lines(raw))
    ]
    return ("{\\an8}" if _AT_TOP.search(settings) else "") + ASS.line_break.join(lines)


def from_ass(event: pysubs2.SSAEvent, file: pysubs2.SSAFile, kind: str) -> tuple[str, str]:
    """Its text in SRT or WebVTT, and its settings in WebVTT."""
    markup = markup_of(kind)
    style = file.styles.get(event.style, pysubs2.SSAStyle.DEFAULT_STYLE)
    # pysubs2 would take an escaped brace for a tag's.
    shielded = event.text.replace(r"\{", "\1").replace(r"\}", "\2")
    text = ""
    for fragment, own in parse_tags(shielded, style, file.styles, skip_empty_fragments=True):
        lines = ASS.lines(fragment.replace("\1", "{").replace("\2", "}"))
        fragment = "\n".join(markup.escape(ASS.unescape(line)) for line in lines)
        for letter, name in _STYLES.items():
            if getattr(own, name) and not (kind == "vtt" and letter == "s"):
                fragment = f"<{letter}>{fragment}</{letter}>"
        text += fragment
    text = "\n".join(filter(str.strip, text.split("\n")))
    placed = re.search(r"\\an([1-9])", event.text)
    place = int(placed[1]) if placed else int(style.alignment)
    if kind == "srt":
        return (f"{{\\an{place}}}" if place != 2 else "") + text, ""
    voice = f"<v {markup.escape(event.name)}>" if event.name else ""
    row = ("", " line:50%", " line:0")[(place - 1) // 3]
    return voice + text, row + (" align:left", "", " align:right")[(place - 1) % 3]
