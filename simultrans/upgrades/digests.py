"""Digests that runs and evaluations have stored, which must not change when a name does."""

import hashlib
from typing import Any

# A named tuple, and how the release that first digested it wrote it. Later fields are left out.
_FORMS = {
    "Arrival": "Source(snapshots={}, final={}, end={}, duration={}, truth={})",
    "Snapshot": "Snapshot(words={}, clock={}, guess={})",
    "Guess": "Guess(words={}, hearing={}, earlier={}, reading={})",
    "Stability": "Hearing(confidences={}, quiet={}, mark={})",
    "Input": "Input(text={}, time={}, end={}, final={}, start={}, draft={}, language={}, "
    "hearing={}, cost={})",
}
# An evaluation over talks digests its inputs in a form that is older still.
TALK_FORMS = {"Input": "Arrival(text={}, time={}, end={}, final={}, start={})"}


def stable_digest(value: Any, forms: dict[str, str] = _FORMS) -> str:
    return hashlib.sha256(_written(value, forms).encode()).hexdigest()


def _written(value: Any, forms: dict[str, str]) -> str:
    """As `repr` wrote it."""
    if not isinstance(value, list | tuple):
        return repr(value)
    parts = [_written(part, forms) for part in value]
    if form := forms.get(type(value).__name__):
        return form.format(*parts)
    if isinstance(value, list):
        return f"[{', '.join(parts)}]"
    return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"
