"""Times as subtitle files and recognisers write them."""

import re

STAMP = r"(?:\d{1,6}:)?\d\d?:\d\d?(?:[.,:]\d{1,3})?"
RESET_SECONDS = 60  # A time that goes back further than this starts a new clock.


def stamp_seconds(text: str) -> float | None:
    """Of `1.5`, `01:02.5` or `1:01:02,500`. None for anything else."""
    if not re.fullmatch(rf"{STAMP}|\d{{1,12}}(?:[.,]\d+)?", text := text.strip()):
        return None
    parts = text.replace(",", ".").split(":")
    if len(parts) == 4:
        parts[2:] = [".".join(parts[2:])]
    return sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))
