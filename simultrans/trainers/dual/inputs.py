"""What dual learning and its rivals start from, checked before any training."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from simultrans.data import units
from simultrans.data.corpus import Corpus
from simultrans.data.languages import parse_pair
from simultrans.data.monolingual import read_monolingual
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.files import Bundle
from simultrans.nmt.folder import NativeModel
from simultrans.nmt.language_model import LanguageModel, Scorer
from simultrans.nmt.loading import open_model, place
from simultrans.nmt.model import ModelInfo, TranslationModel
from simultrans.nmt.search.beam import translate_whole
from simultrans.trainers.dual.players import (
    PretrainedLM,
    PretrainedStart,
    language_models,
    reverse,
    two_directions,
)
from simultrans.trainers.dual.settings import DualSettings, RivalSettings

if TYPE_CHECKING:  # It takes seconds to import.
    from simultrans.trainers.translation.tunable import PretrainedModel

Tunable: TypeAlias = "NativeModel | PretrainedModel"
Texts = dict[str, tuple[str, ...]]  # By language.

MAX_SENTENCES = 2_000_000
_HELD_OUT = 500
_HELD_OUT_SHARE = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DualInputs:
    """The text and our own models are in memory, so a config that holds them needs no shared disk.
    A Hugging Face model is too large for that, and each process opens it by its name."""

    models: dict[str, Bundle | PretrainedStart]  # By pair.
    lms: dict[str, Bundle | PretrainedLM]  # By language.
    monolingual: Texts = field(repr=False)
    parallel: Texts = field(repr=False)
    validation: Texts = field(repr=False)
    aligned: bool = True  # Whether the two validation texts translate each other.

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @classmethod
    def read(
        cls,
        models: Sequence[str | Path],
        corpus: str | Path | None,
        monolingual: Sequence[str | Path],
        lms: Sequence[str | Path] = (),
        max_sentences: int = MAX_SENTENCES,
        *,
        pair: str | None = None,
        prompts: Sequence[str | None] = (),
        valid: Sequence[str | Path] | Sentences = (),
        encoding: str = "utf-8",
    ) -> Self:
        """`monolingual` is a prepared corpus or a text file for each language, the first model's
        source first. At most `max_sentences` are taken of each text. `valid` is parallel text to
        validate on, if there is no `corpus`."""
        if corpus and valid:
            raise UserError("A corpus has validation text of its own. Drop --valid or --corpus.")
        prepared = Corpus(Path(corpus)) if corpus else None
        starts = two_directions(list(map(str, models)), prompts, pair, prepared)
        languages = parse_pair(next(iter(starts)))
        judges = language_models(list(map(str, lms)), languages)
        parallel: Texts = dict.fromkeys(languages, ())
        validation = dict(parallel)
        if prepared:
            prepared.sentences(languages, "valid", 1)
            parallel = {x: tuple(prepared.texts("train", x, max_sentences)) for x in languages}
            validation = {x: tuple(prepared.texts("valid", x)) for x in languages}
        elif valid:
            if not isinstance(valid, Sentences):
                valid = Sentences.parallel([Path(path) for path in valid], languages, encoding)
            validation = dict(zip(languages, (valid.sources, valid.references or ()), strict=True))
        paths = [Path(path) for path in monolingual]
        texts = read_monolingual(paths, languages, prepared or validation, max_sentences, encoding)
        if not (aligned := bool(prepared or valid)):
            for language, path in zip(languages, paths, strict=True):
                texts[language], validation[language] = _hold_out(texts[language], path)
            log.warning(
                "There is no parallel text, so validation is only the round trip, which can rise "
                "while translations get worse. A few hundred pairs as --valid would show that."
            )
        return cls(starts, judges, texts, parallel, validation, aligned)

    @property
    def pretrained(self) -> bool:
        return any(isinstance(start, PretrainedStart) for start in self.models.values())

    def with_model(self, pair: str, folder: Path) -> Self:
        """With what training made of one of the models, in its place."""
        given = self.models[pair]
        tuned = (
            given._replace(name=str(folder))
            if isinstance(given, PretrainedStart)
            else Bundle.of(folder)
        )
        return replace(self, models=self.models | {pair: tuned})

    def model(
        self, pair: str, dropout: float | None = None, lora_rank: int = 0, seed: int = 0
    ) -> Tunable:
        if isinstance(start := self.models[pair], PretrainedStart):
            from simultrans.trainers.translation.tunable import PretrainedModel

            return PretrainedModel(start.name, start.info, lora_rank, dropout, seed)
        with start.unpacked() as folder:
            return NativeModel.load(folder, dropout)

    def translator(self, pair: str) -> TranslationModel:
        """A model as it is given, frozen, on the best device and in its quickest precision."""
        if isinstance(start := self.models[pair], PretrainedStart):
            return place(open_model(start.name, pair, start.info.prompt), None, "auto")
        with start.unpacked() as folder:
            return place(open_model(folder))

    def info(self, pair: str) -> ModelInfo:
        start = self.models[pair]
        return start.info if isinstance(start, PretrainedStart) else self.translator(pair).info

    def check(self, settings: DualSettings | RivalSettings) -> None:
        if isinstance(settings, DualSettings) and not self.lms:
            raise UserError(
                "Dual learning needs a language model for each language. Give --lm twice, or "
                "once for a pretrained model that knows both."
            )
        if isinstance(settings, DualSettings) and settings.teacher not in (None, *self.models):
            raise UserError(
                f"teacher={settings.teacher} is neither model. Give {' or '.join(self.models)}."
            )
        if isinstance(settings, RivalSettings) and not (
            settings.rounds or any(self.parallel.values())
        ):
            raise UserError("With no back-translation, only real pairs can teach. Give --corpus.")
        if settings.lora_rank and not self.pretrained:
            raise UserError(
                "These models were trained here, and are tuned in full. Drop lora_rank."
            )
        for pair in self.models:
            self.short_sentences(pair, settings.max_length)

    def lm(self, language: str) -> Scorer:
        if isinstance(judge := self.lms[language], PretrainedLM):
            from simultrans.nmt.pretrained.causal_lm import CausalLM

            return CausalLM(judge.name)
        with judge.unpacked() as folder:
            return LanguageModel.load(folder)

    def validation_for(self, pair: str, limit: int) -> Sentences:
        """With no parallel text, the sources are the given reverse model's translations. That
        model does not learn, so the two cannot gain by agreeing on a private code."""
        source, target = (self.validation[language][:limit] for language in parse_pair(pair))
        if not self.aligned:
            source = tuple(translate_whole(self.translator(reverse(pair)), target))
        return Sentences(source, target, "the validation set")

    def short_sentences(self, pair: str, max_length: int) -> list[str]:
        """The monolingual sentences that the model for `pair` can be given."""
        language = parse_pair(pair)[0]
        unit = self.info(pair).source_unit
        texts = self.monolingual[language]
        if kept := [text for text in texts if len(units.split(text, unit)) <= max_length]:
            return kept
        raise UserError(
            f"Every monolingual '{language}' sentence is longer than "
            f"max_length={max_length}. Put one sentence on each line, or raise it."
        )

    def digests(self) -> dict[str, str]:
        """For the manifest."""
        digests = {f"model {x}": _fingerprint(m, "model.json") for x, m in self.models.items()}
        digests |= {f"language model {x}": _fingerprint(m, "lm.json") for x, m in self.lms.items()}
        for kind in ("monolingual", "parallel", "validation"):
            for language, lines in getattr(self, kind).items():
                text = "\n".join(lines).encode()
                digests[f"{kind} {language} text"] = hashlib.sha256(text).hexdigest()
        return digests


def _fingerprint(model: Bundle | PretrainedStart | PretrainedLM, record: str) -> str:
    if isinstance(model, Bundle):
        return json.loads(model.files[record])["fingerprint"]
    return model.fingerprint


def _hold_out(lines: tuple[str, ...], path: Path) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The lines to train on, and evenly spaced others to validate on."""
    held = dict.fromkeys(lines[:: max(_HELD_OUT_SHARE, len(lines) // _HELD_OUT)])
    if rest := tuple(line for line in lines if line not in held):
        return rest, tuple(held)
    raise UserError(f"{path} has too few sentences to validate on some of them. Give more.")
