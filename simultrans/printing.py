"""Users' text, made safe to show."""

import re

# A terminal's escape sequences, other control characters, and those that have no width.
_UNPRINTABLE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u200b\u2060\u202a-\u202e"
    r"\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Without what could drive a terminal or break a document. Tabs and newlines stay."""
    return _UNPRINTABLE.sub("", text)
