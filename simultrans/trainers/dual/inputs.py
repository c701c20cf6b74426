"""What dual learning and its rivals start from, checked before any training."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from simultrans.data import units
from simultrans.data.corpus import Corpus
from simultrans.data.languages import parse_pair
from simultrans.data.monolingual import read_monolingual
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.files import Bundle
from simultrans.nmt.folder import NativeModel, describe_model
from simultrans.nmt.language_model import LanguageModel, describe_lm

MAX_SENTENCES = 2_000_000


def reverse(pair: str) -> str:
    return "-".join(parse_pair(pair)[::-1])


@dataclass(frozen=True)
class DualInputs:
    """Models and text in memory, so that a config that holds them needs no shared disk."""

    models: dict[str, Bundle]  # By pair.
    lms: dict[str, Bundle]  # By language, as are the texts.
    monolingual: dict[str, tuple[str, ...]] = field(repr=False)
    parallel: dict[str, tuple[str, ...]] = field(repr=False)
    validation: dict[str, tuple[str, ...]] = field(repr=False)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @classmethod
    def read(
        cls,
        models: Sequence[str | Path],
        corpus: str | Path,
        monolingual: Sequence[str | Path],
        lms: Sequence[str | Path] = (),
        max_sentences: int = MAX_SENTENCES,
    ) -> Self:
        """`monolingual` is a prepared corpus or a text file for each language, the first model's
        source first. At most `max_sentences` are taken of each text."""
        folders = _two_directions([Path(model) for model in models])
        languages, prepared = parse_pair(next(iter(folders))), Corpus(Path(corpus))
        prepared.sentences(languages, "valid", 1)
        return cls(
            {pair: Bundle.of(folder) for pair, folder in folders.items()},
            _language_models([Path(lm) for lm in lms], languages),
            read_monolingual([Path(p) for p in monolingual], languages, prepared, max_sentences),
            {x: tuple(prepared.texts("train", x, max_sentences)) for x in languages},
            {x: tuple(prepared.texts("valid", x)) for x in languages},
        )

    def model(self, pair: str, dropout: float | None = None) -> NativeModel:
        with self.models[pair].unpacked() as folder:
            return NativeModel.load(folder, dropout)

    def check_lms(self) -> None:
        if not self.lms:
            raise UserError(
                "Dual learning needs a language model for each language. Give --lm twice."
            )

    def lm(self, language: str) -> LanguageModel:
        with self.lms[language].unpacked() as folder:
            return LanguageModel.load(folder)

    def validation_for(self, pair: str, limit: int) -> Sentences:
        source, target = (self.validation[language][:limit] for language in parse_pair(pair))
        return Sentences(source, target, "the validation set")

    def short_sentences(self, model: NativeModel, max_length: int) -> list[str]:
        """The monolingual sentences that `model` can be given."""
        source = model.source
        texts = self.monolingual[source.language]
        if kept := [text for text in texts if len(units.split(text, source.unit)) <= max_length]:
            return kept
        raise UserError(
            f"Every monolingual '{source.language}' sentence is longer than "
            f"max_length={max_length}. Put one sentence on each line, or raise it."
        )

    def digests(self) -> dict[str, str]:
        """For the manifest."""
        named = {f"model {pair}": b.files["model.json"] for pair, b in self.models.items()}
        named |= {f"language model {x}": bundle.files["lm.json"] for x, bundle in self.lms.items()}
        digests = {name: json.loads(content)["fingerprint"] for name, content in named.items()}
        for kind in ("monolingual", "parallel", "validation"):
            for language, lines in getattr(self, kind).items():
                text = "\n".join(lines).encode()
                digests[f"{kind} {language} text"] = hashlib.sha256(text).hexdigest()
        return digests


def _two_directions(models: Sequence[Path]) -> dict[str, Path]:
    if len(models) != 2:
        raise UserError("Give --model twice: a translator and its reverse.")
    first, second = (describe_model(folder)["pair"] for folder in models)
    if second != reverse(first):
        raise UserError(
            f"{models[0]} translates {first} and {models[1]} translates {second}, so they are not "
            f"each other's reverse. Give a {reverse(first)} model as the second."
        )
    return {first: models[0], second: models[1]}


def _language_models(folders: Sequence[Path], languages: Sequence[str]) -> dict[str, Bundle]:
    found = {describe_lm(folder)["language"]: folder for folder in folders}
    if folders and set(found) != set(languages):
        raise UserError(
            f"The language models are of {' and '.join(found)}. Give one --lm for each of "
            f"{' and '.join(languages)}."
        )
    return {language: Bundle.of(folder) for language, folder in found.items()}
