"""Jobs over the models and the text that a command's flags name, with no recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from simultrans.data.corpus import Corpus
from simultrans.data.languages import parse_pair
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.files import is_native
from simultrans.nmt.loading import Model
from simultrans.recipes.jobs import DualJob, PolicyJob
from simultrans.recipes.starts import after_their_starts
from simultrans.trainers.dual.inputs import DualInputs
from simultrans.trainers.dual.settings import system_settings
from simultrans.trainers.policy.settings import PolicySettings, default_preset, policy_settings

Named = Mapping[str, Mapping[str, Any]]  # Each job's name, and its keys.


@dataclass(frozen=True)
class PolicyFlags:
    model: str
    pair: str | None
    prompt: str | None
    corpus: Path | None
    source: Path | None
    reference: Path | None
    valid_source: Path | None
    valid_reference: Path | None
    talks: Path | None
    asr: str | None
    encoding: str

    def __post_init__(self) -> None:
        if bool(self.corpus) == bool(self.source) or (self.reference and not self.source):
            raise UserError("Give either --corpus, or --source with an optional --reference.")
        if self.valid_reference and not self.valid_source:
            raise UserError("--valid-reference needs --valid-source.")
        if self.asr and not self.talks:
            raise UserError("--asr needs --talks.")

    def settings(self, name: str | None, values: Mapping[str, Any], run: Path) -> PolicySettings:
        parallel = len(Corpus(self.corpus).languages) == 2 if self.corpus else bool(self.reference)
        settings = policy_settings(values, default_preset(self.model), "", name, parallel, run)
        if self.talks and settings.env != "grid":
            raise UserError("--talks needs env=grid.")
        return settings

    def jobs(self, named: Named, run: Path) -> list[PolicyJob]:
        chosen = {name: self.settings(name, values, run) for name, values in named.items()}
        info = Model(self.model, self.pair, self.prompt).info
        languages = parse_pair(info.pair)
        valid = None
        if self.valid_source:
            valid = Sentences.read(
                self.valid_source, self.valid_reference, languages, self.encoding
            )
        if self.source:
            train = Sentences.read(self.source, self.reference, languages, self.encoding)
            train.check_languages(languages)
        elif self.corpus:
            most = max(settings.train_sentences for settings in chosen.values())
            train = Corpus(self.corpus).sentences(languages, "train", most)
            valid = valid or Corpus(self.corpus).sentences(languages, "valid")
        jobs = [
            PolicyJob.plan(name, s, self.model, info, train, valid) for name, s in chosen.items()
        ]
        if self.talks:
            return [job.with_talks(self.talks, self.asr, run, self.encoding) for job in jobs]
        return jobs


@dataclass(frozen=True)
class DualFlags:
    models: Sequence[str]
    pair: str | None
    prompts: Sequence[str]
    corpus: Path | None
    monolingual: Sequence[Path]
    lms: Sequence[str]
    valid: Sequence[Path]
    encoding: str

    @cached_property
    def inputs(self) -> DualInputs:
        return DualInputs.read(
            self.models,
            self.corpus,
            self.monolingual,
            self.lms,
            pair=self.pair,
            prompts=self.prompts,
            valid=self.valid,
            encoding=self.encoding,
        )

    def jobs(self, named: Named, run: Path) -> list[DualJob]:
        """Any rival that they go on from is trained first."""
        pretrained = not is_native(self.models[0])
        chosen = {n: system_settings(n, v, "", pretrained, run, "distil") for n, v in named.items()}
        jobs = [DualJob.plan(name, settings, self.inputs) for name, settings in chosen.items()]
        return after_their_starts(jobs, {}, run)
