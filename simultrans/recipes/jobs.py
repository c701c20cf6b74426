"""The units of training that a command, a recipe or a sweep asks for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from simultrans.checkpoints import checkpoints
from simultrans.data.sentences import Sentences
from simultrans.envs.labels import Grid
from simultrans.envs.passages import Passage, digest, read_passages
from simultrans.errors import UserError
from simultrans.files import Bundle, read_versioned, sha256
from simultrans.nmt.model import CLOSED, UNTRAINED, ModelInfo
from simultrans.nmt.pretrained.tuned import training_record
from simultrans.offline.talks import Speech, read_talks, recognise, recordings
from simultrans.plugins import Code, find_plugin, read_code
from simultrans.policies.dial import exported_step
from simultrans.policies.learned import LearnedPolicy, stored_code
from simultrans.runs import RunPaths, earlier_release_config
from simultrans.trainers.dual.inputs import DualInputs
from simultrans.trainers.dual.settings import DualSettings, RivalSettings
from simultrans.trainers.policy.settings import PolicySettings
from simultrans.upgrades.digests import stable_digest

if TYPE_CHECKING:  # RLlib takes seconds to import, so mistakes are reported first.
    from simultrans.trainers.loop import Report
    from simultrans.trainers.policy.prepare import Prepared

_VALIDATION_SHARE = 5  # At most one sentence in this many is set aside.


def over_seeds(name: str, first: int, count: int) -> dict[str, int]:
    """The name and the seed of each policy of `--seeds`."""
    if count == 1:
        return {name: first}
    return {f"{name}-seed{seed}": seed for seed in range(first, first + count)}


def talk_passages(
    folder: Path,
    asr: str | None,
    info: ModelInfo,
    run: Path,
    encoding: str = "utf-8",
    shared: bool = False,
) -> list[Passage]:
    """Given `asr`, the folder's recordings are recognised, and the run keeps the guesses."""
    language = info.languages[0]
    talks = read_talks(folder / "talks.yaml", folder / f"talks.{language}", encoding)
    if asr is None:
        return read_passages(talks, folder / "guesses", info)
    files = recordings(talks, folder / "audio")
    guesses = run / "guesses"
    if not shared:
        guesses /= stable_digest([asr, language, [(file.name, sha256(file)) for file in files]])[
            :12
        ]
    recognise(talks, [(file, "") for file in files], Speech(asr), info, guesses)
    return read_passages(talks, guesses, info)


@dataclass(frozen=True)
class PolicyJob:
    name: str
    settings: PolicySettings
    model: str | Path
    info: ModelInfo
    train: Sentences
    validation: Sentences
    passages: Sequence[Passage] = ()
    more: Sequence[Grid] = ()  # Of other translators.
    code: Code = field(default_factory=dict)
    prepared: "Prepared | None" = None

    @classmethod
    def plan(
        cls,
        name: str,
        settings: PolicySettings,
        model: str | Path,
        info: ModelInfo,
        train: Sentences,
        validation: Sentences | None,
    ) -> "PolicyJob":
        """Check the text and cut it to size. Without `validation`, set some of `train` aside."""
        for sentences in (train, validation or train):
            sentences.split_sources(info.source_unit)
        usable = train.complete()
        if validation is None:
            count = max(1, min(settings.validation_sentences, len(usable) // _VALIDATION_SHARE))
            validation = train.select(usable[:: max(1, len(usable) // count)][:count])
            held = set(validation.sources)
            usable = [i for i in usable if train.sources[i] not in held]
        validation = validation.select(validation.complete()[: settings.validation_sentences])
        if not usable or not validation.sources:
            raise UserError(
                f"{(validation if usable else train).origin} has too few usable sentences. "
                "Training and validation need at least one each, with no blank reference."
            )
        train = train.select(usable[: settings.train_sentences])
        if not settings.use_references:
            train = Sentences(train.sources, None, train.origin)
        code = read_code(settings.own_classes)
        for spec in settings.own_classes:
            find_plugin(spec, code)
        return cls(name, settings, model, info, train, validation, code=code)

    def with_talks(
        self, folder: Path, asr: str | None, run: Path, encoding: str = "utf-8"
    ) -> "PolicyJob":
        # Each recogniser and set of recordings has a folder. Earlier releases had one for all.
        shared = earlier_release_config(run, self.folder) is not None
        return replace(self, passages=talk_passages(folder, asr, self.info, run, encoding, shared))

    @property
    def folder(self) -> str:
        return f"policies/{self.name}"

    def digests(self) -> dict[str, str]:
        spoken = {"talks": digest(self.passages)} if self.passages else {}
        ending = self.info.with_ending(self.settings.ending).ending
        learnt = {} if ending in (CLOSED, UNTRAINED) else {"ending": ending}
        return (
            spoken
            | learnt
            | {
                "model": self.info.fingerprint,
                "training text": self.train.digest(),
                "validation text": self.validation.digest(),
            }
        )

    def check_code(self, run: Path) -> None:
        """Refuse to go on from, or to reuse, what other code has taught. Until a checkpoint is
        written, a fault in a plug-in can be mended in place."""
        paths = RunPaths(run, self.name, self.folder)
        for folder in (paths.result, *(c / "policy" for c in checkpoints(paths.checkpoints))):
            for name, source in stored_code(folder).items():
                if self.code.get(name, source) != source:
                    raise UserError(
                        f"{name} has changed since {self.name} was trained with it. The version "
                        f"of that time is in {folder / 'code'}. Put it back, or choose another "
                        "--name or --out."
                    )

    def ready(self, server: str, run: Path, tables: dict[str, Any]) -> "PolicyJob":
        """With its grids labelled, so that it can run on any node."""
        from simultrans.trainers.policy.prepare import prepare

        texts = self.train, run / "grids", self.code, self.passages, self.more
        prepared = prepare(self.settings, server, *texts, tables)
        return replace(self, prepared=prepared, passages=(), more=())

    def run(self, server: str, paths: RunPaths, report: "Report | None" = None) -> None:
        from simultrans.trainers.policy.train import train_policy

        texts = self.train, self.validation
        train_policy(self.settings, server, *texts, paths, report, self.prepared)

    def summary(self, result: Path) -> Bundle:
        """The files of its result that `training` and `outcome` read."""
        return Bundle.of(result)

    def training(self, result: Path) -> dict[str, Any]:
        return read_versioned(result / "policy.json", "policy")["training"]

    def outcome(self, server: str, result: Path) -> dict[str, Any]:
        """The exported policy's validation, and its gain over `auto` along its whole curve."""
        from simultrans.evaluation.traces import EvaluationSet
        from simultrans.nmt.remote.client import WholePool
        from simultrans.trainers.policy.standing import gain_over_auto

        translator = WholePool(server, self.settings.server_timeout)
        text = EvaluationSet.prepare(translator.info, self.validation, lambda: translator)
        policy = LearnedPolicy.load(result, trust_code=True)
        gain = gain_over_auto(translator, text, policy)
        exported = exported_step(policy.training["history"])
        return exported | {"gain": math.nan if gain is None else gain}


@dataclass(frozen=True)
class DualJob:
    """Dual learning or one of its rivals, in both directions."""

    name: str
    settings: DualSettings | RivalSettings
    inputs: DualInputs
    # By pair, the seconds and tokens of the system that it goes on from.
    spent: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    @classmethod
    def plan(
        cls, name: str, settings: DualSettings | RivalSettings, inputs: DualInputs
    ) -> "DualJob":
        inputs.check(settings)
        return cls(name, settings, inputs)

    @property
    def folder(self) -> str:
        return f"models/{self.name}"

    def digests(self) -> dict[str, str]:
        """A rival does not learn from the language models."""
        rival = isinstance(self.settings, RivalSettings)
        return (replace(self.inputs, lms={}) if rival else self.inputs).digests()

    def run(self, server: str, paths: RunPaths, report: "Report | None" = None) -> None:
        if isinstance(self.settings, DualSettings):
            from simultrans.trainers.dual.train import train_dual

            train_dual(self.settings, self.inputs, paths, report, self.spent)
        else:
            from simultrans.trainers.dual.rivals import train_rival

            train_rival(self.inputs, self.settings, paths)

    def summary(self, result: Path) -> Bundle:
        files = result.glob("*/*.json")
        return Bundle({file.relative_to(result).as_posix(): file.read_bytes() for file in files})

    def training(self, result: Path) -> dict[str, Any]:
        return training_record(result / next(iter(self.inputs.models)))

    def outcome(self, server: str, result: Path) -> dict[str, Any]:
        """Each direction is exported at its own best."""
        history = self.training(result)["history"]
        keys = [f"{pair} BLEU" for pair in self.inputs.models]
        best = {key: max(entry[key] for entry in history) for key in keys}
        return history[-1] | best | {"BLEU": fmean(best.values())}


Job = PolicyJob | DualJob
