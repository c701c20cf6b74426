"""What a user's own policy, features, reward, network or metric is given, and how it is found.

Each is a class, named as `module:Name` or `path/to/file.py:Name`.
"""

import hashlib
import importlib
import math
import re
import sys
import tokenize
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from simultrans.errors import UserError

# The source of plug-ins' files, by file name. It travels with a job and with a policy, so that
# neither depends on what lies on a disk.
Code = dict[str, str]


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


class Commit(NamedTuple):
    """A word that is being written. Its loss may look ahead."""

    state: State
    support: float  # How far the whole source confirms the candidate, from 0 to 1.
    source: tuple[str, ...]  # All of it.


class Policy(Protocol):
    def commits(self, state: State) -> bool: ...


class Features(Protocol):
    names: Sequence[str]

    def observe(self, state: State) -> Sequence[float]: ...


class Reward(Protocol):
    def score(self, progress: Progress) -> float:
        """Each step's reward is the change in this."""


class WordReward(Protocol):
    def loss(self, commit: Commit) -> float:
        """The share of a word that is lost. Under `reward=support` it is 1 less the support."""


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


def observed(spec: str, features: Features, state: State) -> list[float]:
    with blaming(spec):
        values = list(map(float, features.observe(state)))
    if len(values) != len(features.names) or not all(map(math.isfinite, values)):
        raise UserError(
            f"'{spec}' gave {values}. It must give one finite number for each of its "
            f"{len(features.names)} names."
        )
    return values


def loss_of(spec: str, reward: WordReward, commit: Commit) -> float:
    with blaming(spec):
        loss = float(reward.loss(commit))
    if not math.isfinite(loss):
        raise UserError(f"'{spec}' gave the loss {loss}. It must be finite.")
    return loss


def names_plugin(text: str) -> bool:
    return bool(re.fullmatch(r"(.+\.py|[^\W\d][\w.]*):[^\W\d]\w*", text))


def file_of(spec: str) -> str:
    """The name under which its code is carried."""
    return Path(spec.rpartition(":")[0].removesuffix(".py") + ".py").name


def without_folder(spec: str) -> str:
    where, _, name = spec.rpartition(":")
    return f"{file_of(spec)}:{name}" if where.endswith(".py") else spec


def read_code(specs: Iterable[str]) -> Code:
    """Of the user's own files. An installed package is imported wherever it is needed."""
    code: Code = {}
    for spec in specs:
        with _loading(spec):
            where = spec.rpartition(":")[0]
            path = where if where.endswith(".py") else own_file(_import(where, {}))
            source = _read(path) if path else None
        if source is not None and code.setdefault(file_of(spec), source) != source:
            raise UserError(f"Two plug-ins' files are both named {file_of(spec)}. Rename one.")
    return code


def own_file(module: ModuleType) -> str | None:
    """None if the module is installed, or is part of a package."""
    file = getattr(module, "__file__", None)
    installed = file and {"site-packages", "dist-packages"} & set(Path(file).parts)
    return None if installed or module.__package__ else file


def find_plugin(spec: str, code: Code | None = None) -> Any:
    where, _, name = spec.rpartition(":")
    with _loading(spec):
        return getattr(_import(where, code or {}), name)


def load_plugin(spec: str, *members: str, code: Code | None = None) -> Any:
    """An instance of the class, which must have these members."""
    found = find_plugin(spec, code)
    if not isinstance(found, type) or not all(hasattr(found, member) for member in members):
        raise UserError(f"'{spec}' must be a class with {' and '.join(members) or 'no arguments'}.")
    with blaming(spec):
        return found()


@contextmanager
def _loading(spec: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # It is the user's code, and can fail in any way.
        raise UserError(
            f"Cannot load '{spec}' ({type(error).__name__}: {error}). Give module:Name, with the "
            "module in the working folder or installed, or path/to/file.py:Name."
        ) from None


def _read(path: str) -> str:
    with tokenize.open(path) as file:
        return file.read()


def _import(where: str, code: Code) -> ModuleType:
    if "" not in sys.path:  # An installed command does not look in the working folder.
        sys.path.append("")
    carried = code.get(file_of(f"{where}:"))
    if carried is None and not where.endswith(".py"):
        return importlib.import_module(where)
    source = _read(where) if carried is None else carried
    name = f"simultrans_plugin_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = where.removesuffix(".py") + ".py"
        try:
            exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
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
