"""Tracing a policy over a test set."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from simultrans.data import units
from simultrans.data.sentences import Sentences
from simultrans.evaluation.logs import Trace
from simultrans.live.text.glossary import Glossary
from simultrans.live.text.restore import Written
from simultrans.nmt.interface import Translator
from simultrans.nmt.model import ModelInfo
from simultrans.offline.lines import joined, search_lines, translate_lines
from simultrans.policies.base import Policy
from simultrans.policies.driver import BATCH
from simultrans.policies.machine import Pacing, Refusal
from simultrans.policies.rules import Batch

_SHARED_SENTENCES = 16


@dataclass(frozen=True)
class EvaluationSet:
    """Sentences split into units. Missing references are the translator's full-sentence output."""

    sources: list[list[str]]
    references: list[list[str]]
    glossary: Glossary | None = None
    verbatim: bool = False
    about: str = ""

    @classmethod
    def prepare(
        cls,
        info: ModelInfo,
        sentences: Sentences,
        translator: Callable[[], Translator],
        glossary: Glossary | None = None,
        verbatim: bool = False,
        about: str = "",
    ) -> Self:
        sources = sentences.split_sources(info.source_unit)
        if sentences.references is None:
            whole = translate_lines(
                translator(), Batch(), sources, glossary=glossary, verbatim=verbatim, about=about
            )
            return cls(
                sources, [joined(written)[0] for written in whole], glossary, verbatim, about
            )
        return cls(
            sources,
            [units.split(text, info.target_unit) for text in sentences.references],
            glossary,
            verbatim,
            about,
        )


def trace_policy(
    translator: Translator, policy: Policy, text: EvaluationSet, pacing: Pacing = "read-write"
) -> list[Trace]:
    lines = translate_lines(
        translator,
        policy,
        text.sources,
        pacing,
        text.glossary,
        verbatim=text.verbatim,
        about=text.about,
    )
    return _traces(lines, text)


def trace_together(
    translator: Translator,
    policies: Sequence[Policy],
    text: EvaluationSet,
    pacing: Pacing,
    show: Callable[[int], None],
    servers: int = 1,
) -> list[list[Trace]]:
    """All policies take a few sentences in turn, as most of their steps are then the same, and
    still in the translator's caches. `show` is told how many sentences are done."""
    written: list[list[list[Written]]] = [[] for _ in policies]
    refusals: list[dict[int, list[Refusal]]] = [{} for _ in policies]
    size = servers * (_SHARED_SENTENCES if len(policies) > 1 else BATCH)
    options: dict[str, Any] = {"verbatim": text.verbatim, "about": text.about}
    for first in range(0, len(text.sources), size):
        show(first)
        sources = text.sources[first : first + size]
        for policy, lines, refused in zip(policies, written, refusals, strict=True):
            own: dict[str, Any] = options | {"first": first, "refusals": refused}
            lines += translate_lines(
                translator, policy, sources, pacing, text.glossary, size, **own
            )
    return [
        [replace(trace, refusals=refused.get(trace.index, ())) for trace in _traces(lines, text)]
        for lines, refused in zip(written, refusals, strict=True)
    ]


def trace_search(
    translator: Translator, search: Callable[[list[str]], list[str]], text: EvaluationSet
) -> list[Trace]:
    return _traces(
        search_lines(translator, search, text.sources, text.glossary, text.verbatim), text
    )


def _traces(lines: Iterable[list[Written]], text: EvaluationSet) -> list[Trace]:
    return [
        Trace(index, source, len(source), *joined(written), reference)
        for index, (written, source, reference) in enumerate(
            zip(lines, text.sources, text.references, strict=True)
        )
    ]
