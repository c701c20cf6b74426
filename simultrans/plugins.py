"""What a user's own policy, feature set, reward or metric is given, and how it is found.

Each is a class that takes no arguments, named as `module:Name` or `path/to/file.py:Name`.
"""

import importlib
import importlib.util
import math
import re
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from simultrans.errors import UserError


class State(NamedTuple):
    """A moment of decision. It holds nothing of the words that have yet to be read."""

    source: tuple[str, ...]  # The words read.
    words: tuple[str, ...]  # The words committed.
    candidate: str
    probability: float  # The candidate's.
    lag: int
    features: Mapping[str, float]  # The named features of the state.


class Progress(NamedTuple):
    """An episode so far. A reward may look ahead."""

    source: tuple[str, ...]  # All of it.
    reference: tuple[str, ...]  # Or, with none, the translator's whole-sentence output.
    words: tuple[str, ...]
    delays: tuple[int, ...]
    read: int
    done: bool


class Policy(Protocol):
    def commits(self, state: State) -> bool: ...


class Features(Protocol):
    names: Sequence[str]

    def observe(self, state: State) -> Sequence[float]: ...


class Reward(Protocol):
    def score(self, progress: Progress) -> float:
        """Each step's reward is the change in this."""


class Metric(Protocol):
    def scores(
        self, sources: Sequence[str], translations: Sequence[str], references: Sequence[str]
    ) -> Sequence[float]:
        """One for each sentence. More is better, and as a reward it should span about 0 to 1."""


def measure(spec: str, metric: Metric, texts: Sequence[tuple[str, str, str]]) -> list[float]:
    """Each text is a source, its translation and its reference."""
    with blaming(spec):
        scores = list(map(float, metric.scores(*map(list, zip(*texts, strict=True)))))
    if len(scores) != len(texts) or not all(map(math.isfinite, scores)):
        raise UserError(f"'{spec}' must give one finite score for each of the {len(texts)} texts.")
    return scores


def names_plugin(text: str) -> bool:
    return bool(re.fullmatch(r"(.+\.py|[^\W\d][\w.]*):[^\W\d]\w*", text))


def find_plugin(spec: str) -> Any:
    where, _, name = spec.rpartition(":")
    try:
        return getattr(_import(where), name)
    except Exception as error:  # It is the user's code, and can fail in any way.
        raise UserError(
            f"Cannot load '{spec}' ({type(error).__name__}: {error}). Give module:Name, with the "
            "module in the working folder or installed, or path/to/file.py:Name."
        ) from None


def load_plugin(spec: str, *members: str) -> Any:
    """An instance of the class, which must have these members."""
    found = find_plugin(spec)
    if not isinstance(found, type) or not all(hasattr(found, member) for member in members):
        raise UserError(f"'{spec}' must be a class with {' and '.join(members)}.")
    with blaming(spec):
        return found()


def _import(where: str) -> Any:
    if not where.endswith(".py"):
        if "" not in sys.path:  # An installed command does not look in the working folder.
            sys.path.append("")
        return importlib.import_module(where)
    name = f"simultrans_plugin_{abs(hash(Path(where).resolve()))}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, where)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@contextmanager
def blaming(spec: str) -> Iterator[None]:
    """Report a fault in a plug-in with its line, and without our own frames."""
    try:
        yield
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise UserError(
            f"'{spec}' failed in {Path(frame.filename).name}, line {frame.lineno}: "
            f"{type(error).__name__}: {error}"
        ) from error
