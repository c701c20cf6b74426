"""Training many jobs side by side, as the trials of a Ray Tune experiment.

A trial keeps its checkpoints in the driver's run folder, and the driver writes all of Tune's files.
So the nodes need no shared disk, and a sweep resumes from that folder alone, on any cluster. Each
run of a sweep is a new experiment, in which the trials first report what they had done before.
"""

import io
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import ray
import torch
from ray import tune
from ray.train._internal.session import _TrainingResult

from simultrans.checkpoints import checkpoints, newest_whole
from simultrans.cluster.checkpoint_store import mirrored_paths, open_checkpoint_store
from simultrans.cluster.session import environment
from simultrans.errors import UserError
from simultrans.files import Bundle, atomic, read_versioned
from simultrans.process import tune_memory
from simultrans.progress import say
from simultrans.runs import RunPaths
from simultrans.trainers.loop import Report
from simultrans.trainers.settings import RLSettings

_RETRIES = 2
BEST_CHECKPOINT = "checkpoint_000000"  # In a trial's folder, as Tune names its first.


class Trial(NamedTuple):
    name: str
    folder: str
    settings: RLSettings
    train: Callable[[RunPaths, Report], None]
    training: Callable[[Path], dict[str, Any]]  # These two are given the result's folder.
    outcome: Callable[[Path], dict[str, Any]] | None
    finished: Bundle | None  # What those two need of a result that is already there.


class Experiment(NamedTuple):
    folder: Path
    values: Mapping[str, Mapping[str, Any]]  # By trial: what Tune records as its config.
    criterion: str  # Of a trial's best checkpoint.
    concurrent: int | None = None
    callbacks: Sequence[Any] = ()


class Outcome(NamedTuple):
    scores: dict[str, Any]
    failure: str = ""


class _Listener(tune.Callback):
    def on_trial_result(self, *, result: dict[str, Any], **info: Any) -> None:
        if text := result.get("text"):
            say(text)


class _BestCheckpoints(tune.Callback):
    """Copies each trial's best checkpoint into its folder, and tells Tune of it at the end. Were
    Tune told earlier, it would restart a failed trial from a disk that its node may not see."""

    def __init__(self, run: Path, criterion: str) -> None:
        self._run = run
        self._criterion = criterion
        self._best: dict[str, float] = {}

    def on_trial_result(self, *, trial: Any, result: dict[str, Any], **info: Any) -> None:
        name = trial.config["name"]
        copy = Path(trial.path, BEST_CHECKPOINT)
        kept = checkpoints(RunPaths(self._run, name, "").checkpoints)
        score = None if "folder" in result else result.get(self._criterion)
        if score is not None and score >= self._best.get(name, score):
            self._best[name] = score
            for checkpoint in kept:
                if int(checkpoint.name.split("-")[1]) == result["steps"]:
                    with atomic(copy) as scratch:
                        shutil.copytree(checkpoint, scratch)
        if "folder" in result and kept:
            if not copy.exists():  # It was trained outside this sweep, and has kept only its last.
                shutil.copytree(kept[-1], copy)
            found = tune.Checkpoint(str(copy), trial.storage.storage_filesystem)
            trial.on_checkpoint(_TrainingResult(found, result))


def run_trials(
    trials: Sequence[Trial], run: Path, experiment: Experiment | None = None
) -> dict[str, Outcome]:
    """One trial's failure does not stop the others."""
    named = {trial.name: trial for trial in trials}
    resources = {trial.name: _bundles(trial.settings) for trial in trials}
    values = experiment.values if experiment else {name: {} for name in named}
    # Tune draws a key's value after the keys that it depends on.
    space = {"name": tune.grid_search(list(named))} | {
        key: tune.sample_from(lambda config, key=key: values[config["name"]][key])
        for key in values[trials[0].name]
    }
    callbacks: list[Any] = [_Listener()]
    quiet = {"TUNE_DISABLE_SIGINT_HANDLER": "1"}
    if experiment:
        callbacks += [_BestCheckpoints(run, experiment.criterion), *experiment.callbacks]
    else:
        quiet["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    with (
        open_checkpoint_store(run) as store,
        tempfile.TemporaryDirectory() as scratch,
        environment(quiet),
    ):
        folder = experiment.folder.resolve() if experiment else Path(scratch, "trials")
        trainable = tune.with_resources(
            tune.with_parameters(train_trial, trials=named, store=store),
            lambda config: tune.PlacementGroupFactory(resources[config["name"]]),
        )
        tuner = tune.Tuner(
            trainable,
            param_space=space,
            tune_config=tune.TuneConfig(
                max_concurrent_trials=experiment and experiment.concurrent,
                reuse_actors=False,  # A process that is reused keeps much of each trial's heap.
                trial_name_creator=_name,
                trial_dirname_creator=_name,
            ),
            run_config=tune.RunConfig(
                name=folder.name,
                storage_path=str(folder.parent),
                verbose=0,
                callbacks=callbacks,
                failure_config=tune.FailureConfig(max_failures=_RETRIES),
            ),
        )
        with redirect_stdout(io.StringIO()):  # However quiet, Tune prints where its files are.
            return {result.config["name"]: _outcome(result) for result in tuner.fit()}


def _name(trial: Any) -> str:
    return trial.config["name"]


def _outcome(result: tune.Result) -> Outcome:
    scores = result.metrics or {}
    if result.error:
        return Outcome({}, f"{result.config['name']}: {str(result.error).strip().splitlines()[-1]}")
    return Outcome(scores) if "folder" in scores else Outcome({}, scores["text"])


def _bundles(settings: RLSettings) -> list[dict[str, float]]:
    """In the order in which RLlib expects them: the Algorithm, its runners, its learners."""
    learner = {"GPU": settings.learner_gpus} if settings.learner_gpus else {"CPU": 1.0}
    runner = {"CPU": 1.0} | ({"GPU": share} if (share := settings.gpus_per_runner) else {})
    return [{"CPU": 1.0}, *[runner] * settings.env_runners, *[learner] * settings.remote_learners]


def train_trial(
    config: dict[str, Any],
    trials: dict[str, Trial],
    store: ray.actor.ActorHandle,
) -> None:
    """It reports each validation, and at last its outcome with the `folder` of its result."""
    tune_memory()
    torch.set_num_threads(1)
    trial = trials[config["name"]]
    try:
        if trial.finished:
            with trial.finished.unpacked() as result:
                for scores in trial.training(result).get("history", ()):
                    tune.report(scores)
                last = _last_report(trial, result)
        else:
            with mirrored_paths(store, trial.name, trial.folder) as paths:
                if latest := newest_whole(paths.checkpoints):
                    for scores in read_versioned(latest / "progress.json", "checkpoint")["history"]:
                        tune.report(scores)
                trial.train(paths, lambda scores, text: tune.report({**scores, "text": text}))
                last = _last_report(trial, paths.result)
    except UserError as error:  # Trying again would end the same way.
        last = {"text": f"{trial.name}: {error}"}
    tune.report(last)


def _last_report(trial: Trial, result: Path) -> dict[str, Any]:
    warnings = (f"Warning: {each}" for each in trial.training(result).get("warnings", ()))
    scores = trial.outcome(result) if trial.outcome else {}
    return scores | {"folder": trial.folder, "text": " ".join(warnings)}
