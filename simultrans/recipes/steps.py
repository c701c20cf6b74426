"""The steps behind the commands and recipes. Each checks its input before any Ray starts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from simultrans.cluster.session import ray_session, usable_cpus
from simultrans.data.corpus import Corpus
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.evaluation.evaluate import EvaluationSettings, evaluate
from simultrans.evaluation.report import write_report
from simultrans.models.hardware import best_device
from simultrans.nmt.interface import Translator
from simultrans.nmt.model import ModelInfo
from simultrans.progress import say
from simultrans.runs import check_step, open_step
from simultrans.streaming.specs import load_policy
from simultrans.trainers.nmt_settings import NMTSettings
from simultrans.trainers.policy_settings import PolicySettings
from simultrans.trainers.supervised import SupervisedTrainer

_VALIDATION_SHARE = 5  # At most one sentence in this many is set aside.


def train_translator(
    corpus: Corpus,
    pair: Sequence[str] | None,
    settings: NMTSettings,
    run: Path,
    address: str | None = None,
) -> Path:
    """Train `run/model`, or resume or reuse it."""
    direction = corpus.direction(pair)
    corpus.sentences(direction, "valid", 1)
    config = {"pair": "-".join(direction), **settings.model_dump()}
    with open_step(run, "model", config, {"corpus": corpus.fingerprint}):
        if (run / "model" / "model.json").exists():
            say(f"{run / 'model'} is already trained.")
        elif settings.workers == 1:
            SupervisedTrainer(corpus, direction, settings, run, best_device()).train()
        else:
            with ray_session(address, settings.workers, worker_logs=True):
                from simultrans.trainers.distributed import train_on_workers

                train_on_workers(corpus, direction, settings, run)
    return run / "model"


@dataclass(frozen=True)
class PolicyJob:
    name: str
    settings: PolicySettings
    train: Sentences
    validation: Sentences

    @classmethod
    def plan(
        cls,
        name: str,
        settings: PolicySettings,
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
        return cls(name, settings, train, validation)

    def record(self, info: ModelInfo) -> tuple[str, Mapping[str, Any], dict[str, str]]:
        """This job's entry in the manifest."""
        data = {
            "model": info.fingerprint,
            "training text": self.train.digest(),
            "validation text": self.validation.digest(),
        }
        return f"policies/{self.name}", self.settings.model_dump(), data


def train_policies(
    model: str | Path,
    info: ModelInfo,
    jobs: Sequence[PolicyJob],
    run: Path,
    address: str | None = None,
) -> list[Path]:
    """Train, resume or reuse each `run/policies/NAME`, on one Ray and one NMT server."""
    for job in jobs:
        check_step(run, *job.record(info))
    with ExitStack() as stack:
        server = None
        for job in jobs:
            with open_step(run, *job.record(info)):
                if (run / "policies" / job.name / "policy.json").exists():
                    say(f"{run / 'policies' / job.name} is already trained.")
                    continue
                server = server or stack.enter_context(_server(model, info, jobs, address))
                from simultrans.trainers.policy_loop import run_training

                run_training(job.settings, server, job.train, job.validation, run, job.name)
    return [run / "policies" / job.name for job in jobs]


@contextmanager
def _server(
    model: str | Path, info: ModelInfo, jobs: Sequence[PolicyJob], address: str | None
) -> Iterator[str]:
    say("Starting Ray and the NMT server.")
    threads = torch.get_num_threads()
    runners = max(job.settings.env_runners for job in jobs)
    with ray_session(address, runners):
        from simultrans.nmt.server import serve

        cache_mb = max(job.settings.cache_mb for job in jobs)
        with serve(
            model, info.pair, cache_mb=cache_mb, threads=min(threads, usable_cpus())
        ) as name:
            # A policy network is too small to gain from threads, and idle ones spin.
            torch.set_num_threads(1)
            try:
                yield name
            finally:
                torch.set_num_threads(threads)


def evaluate_run(
    translator: Translator,
    policies: Sequence[Path],
    baselines: Sequence[str],
    test: Sentences,
    settings: EvaluationSettings,
    run: Path,
) -> list[dict[str, Any]]:
    """Write `run/eval` and `run/report.html`. Names are relative to `run`, so it can move."""
    named = [(path.relative_to(run).as_posix(), load_policy(str(path))) for path in policies]
    named += [(spec, load_policy(spec, settings.seed)) for spec in baselines]
    scores = evaluate(translator, named, test, settings, run / "eval")
    write_report(run)
    return scores
