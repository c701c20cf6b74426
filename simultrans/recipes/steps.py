"""The steps that need no RLlib. Each checks its input before it starts."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from simultrans.checkpoints import newest_whole
from simultrans.cluster.session import ray_session
from simultrans.config import build
from simultrans.data.corpus import Corpus
from simultrans.data.languages import parse_pair
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.evaluation.evaluate import EvaluationSettings, Servers, evaluate, resumed
from simultrans.files import Bundle, is_native
from simultrans.models.hardware import best_device
from simultrans.nmt.folder import model_files
from simultrans.nmt.loading import Model, open_model
from simultrans.policies.specs import load_policy
from simultrans.progress import say
from simultrans.runs import RunPaths, earlier_release_config, open_step
from simultrans.trainers.translation.epochs import EpochTrainer
from simultrans.trainers.translation.fine_tuning import FineTuning
from simultrans.trainers.translation.language_model import LMTrainer
from simultrans.trainers.translation.settings import FineTuningSettings, LMSettings, NMTSettings
from simultrans.trainers.translation.supervised import SupervisedTrainer


def is_done(paths: RunPaths) -> bool:
    """A result appears whole, so its folder is the proof."""
    if done := paths.result.is_dir() and any(paths.result.iterdir()):
        say(f"{paths.result} is already trained.")
    return done


def train_translator(
    corpus: Corpus,
    pair: Sequence[str] | None,
    settings: NMTSettings,
    run: Path,
    address: str | None = None,
    paths: RunPaths | None = None,
) -> Path:
    """Train `run/model`, or resume or reuse it."""
    direction = corpus.direction(pair)
    paths = paths or RunPaths(run, "nmt", "model")
    corpus.sentences(direction, "valid", 1)
    config = {"pair": "-".join(direction), **settings.model_dump()}
    with open_step(run, paths.folder, config, {"corpus": corpus.fingerprint}):
        if is_done(paths):
            return paths.result

        def trainer(folder: Path, paths: RunPaths, device: torch.device) -> EpochTrainer:
            corpus = Corpus(folder)
            return SupervisedTrainer.from_scratch(corpus, direction, settings, paths, device)

        if settings.workers == 1:
            trainer(corpus.folder, paths, best_device()).train()
        else:
            _on_workers(Bundle.of(corpus.folder), trainer, settings.workers, paths, address)
    return paths.result


def fine_tune(
    corpus: Corpus,
    model: str,
    pair: str | None,
    prompt: str | None,
    values: Mapping[str, Any],
    run: Path,
    address: str | None = None,
) -> Path:
    """Tune `model` into `run/model`, or resume or reuse that."""
    parallel = len(corpus.languages) == 2
    paths = RunPaths(run, "nmt", "model")
    settings = build(FineTuningSettings, {"validation_wait": None if parallel else 3, **values})
    own = is_native(model)
    if own and settings.lora_rank:
        raise UserError(f"{model} was trained here, and is tuned in full. Drop lora_rank.")
    if parallel and not own:
        pair = pair or "-".join(corpus.languages)
    start = open_model(model, pair, prompt).info
    corpus.sentences(parse_pair(start.pair), "valid", 1)
    config = {"pair": start.pair, **settings.model_dump()}
    data = {"corpus": corpus.fingerprint, "model": start.fingerprint}
    with open_step(run, paths.folder, config, data):
        if is_done(paths):
            return paths.result
        tuning = FineTuning.plan(corpus, model, start, settings, run / "targets")
        if settings.workers == 1:
            tuning.trainer(model, paths, best_device()).train()
        else:
            _on_workers(model_files(model), tuning.trainer, settings.workers, paths, address)
    return paths.result


def _on_workers(
    files: Bundle,
    trainer: Callable[[Path, RunPaths, torch.device], EpochTrainer],
    workers: int,
    paths: RunPaths,
    address: str | None,
) -> None:
    newest_whole(paths.checkpoints, set_aside=True)
    with ray_session(address, workers, worker_logs=True):
        from simultrans.cluster.workers import train_on_workers

        train_on_workers(files, trainer, workers, paths)


def train_lm(corpus: Corpus, language: str | None, settings: LMSettings, run: Path) -> Path:
    """Train `run/lm/LANGUAGE`, or resume or reuse it."""
    language = language or (corpus.languages[0] if len(corpus.languages) == 1 else "")
    if language not in corpus.languages:
        raise UserError(f"Give --language, one of those in {corpus.folder}: {corpus.languages}.")
    if not corpus.texts("valid", language, 1):
        raise UserError(f"{corpus.folder} has no validation text. Prepare it again with --valid.")
    paths = RunPaths(run, f"lm-{language}", f"lm/{language}")
    with open_step(run, paths.folder, settings.model_dump(), {"corpus": corpus.fingerprint}):
        if not is_done(paths):
            LMTrainer(corpus, language, settings, paths, best_device()).train()
    return paths.result


def running(server: str) -> Servers:
    from simultrans.nmt.remote.client import WholePool

    pool = WholePool(server)
    found = pool.statistics()
    return Servers(pool, len(pool.actors), {key: found[key] for key in ("precision", "device")})


def evaluate_run(
    model: Model,
    policies: Sequence[Path | str],
    baselines: Sequence[str],
    test: Sentences,
    settings: EvaluationSettings,
    run: Path,
    out: Path | None = None,
    servers: Servers | None = None,
) -> list[dict[str, Any]]:
    """Write `run/eval`. Names are relative to `run`, so it can move. The policies are those that
    this command has trained, or has found to hold the code that it was given."""
    named = [
        (Path(path).relative_to(run).as_posix(), load_policy(str(path), trust_code=True))
        for path in policies
    ]
    out = out or run / "eval"
    if began := earlier_release_config(out, "evaluate"):
        baselines = [spec for spec in baselines if spec in began["policies"]]
    named += [(spec, load_policy(spec, settings.seed)) for spec in baselines]
    settings = resumed(settings, out)
    if servers and settings.precision not in ("auto", servers.runs_as["precision"]):
        servers = None
    return evaluate(model, named, test, settings, out, servers=servers)
