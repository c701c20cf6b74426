"""Tracing a policy over a test set."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from simultrans.data import units
from simultrans.data.sentences import Sentences
from simultrans.evaluation.logs import Trace
from simultrans.nmt.interface import Translator
from simultrans.nmt.model import ModelInfo
from simultrans.policies.driver import drive
from simultrans.policies.machine import Pacing
from simultrans.policies.rules import Batch, Policy


@dataclass(frozen=True)
class EvaluationSet:
    """Sentences split into units. Missing references are the translator's full-sentence output."""

    sources: list[list[str]]
    references: list[list[str]]

    @classmethod
    def prepare(
        cls, info: ModelInfo, sentences: Sentences, translator: Callable[[], Translator]
    ) -> Self:
        sources = sentences.split_sources(info.source_unit)
        if sentences.references is None:
            return cls(sources, [found.words for found in drive(translator(), Batch(), sources)])
        unit = info.target_unit
        return cls(sources, [units.split(text, unit) for text in sentences.references])


def trace_policy(
    translator: Translator,
    policy: Policy,
    evaluation_set: EvaluationSet,
    pacing: Pacing = "read-write",
) -> list[Trace]:
    translations = drive(translator, policy, evaluation_set.sources, pacing)
    return [
        Trace(found.line, source, len(source), found.words, found.delays, reference)
        for found, source, reference in zip(
            translations, evaluation_set.sources, evaluation_set.references, strict=True
        )
    ]
