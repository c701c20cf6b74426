"""Training many jobs side by side, as the trials of a Ray Tune experiment.

A trial keeps its checkpoints in the driver's run folder and not in Tune's storage. So it needs no
shared disk, and a sweep resumes from that folder alone, on any cluster.
"""

import io
import tempfile
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import ray
import torch
from ray import tune

from simultrans.cluster.checkpoint_store import mirrored_paths, open_checkpoint_store
from simultrans.cluster.session import environment
from simultrans.errors import UserError
from simultrans.process import tune_memory
from simultrans.progress import say
from simultrans.runs import RunPaths
from simultrans.trainers.loop import Report
from simultrans.trainers.settings import RLSettings

_RETRIES = 2
_QUIET = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1"}


class Trial(NamedTuple):
    name: str
    folder: str
    settings: RLSettings
    train: Callable[[RunPaths, Report], None]


class _Listener(tune.Callback):
    def on_trial_result(self, *, result: dict[str, Any], **info: Any) -> None:
        say(result["text"])


def run_trials(trials: Sequence[Trial], run: Path, concurrent: int | None) -> dict[str, str]:
    """Return what went wrong, by name. One trial's failure does not stop the others."""
    named = {trial.name: trial for trial in trials}
    resources = {trial.name: _bundles(trial.settings) for trial in trials}
    with (
        open_checkpoint_store(run) as store,
        tempfile.TemporaryDirectory() as storage,
        environment(_QUIET),
    ):
        trainable = tune.with_resources(
            tune.with_parameters(_train, trials=named, store=store),
            lambda config: tune.PlacementGroupFactory(resources[config["name"]]),
        )
        tuner = tune.Tuner(
            trainable,
            param_space={"name": tune.grid_search(list(named))},
            # A process that is reused keeps much of each earlier trial's heap.
            tune_config=tune.TuneConfig(max_concurrent_trials=concurrent, reuse_actors=False),
            run_config=tune.RunConfig(
                storage_path=storage,
                verbose=0,
                callbacks=[_Listener()],
                failure_config=tune.FailureConfig(max_failures=_RETRIES),
            ),
        )
        with redirect_stdout(io.StringIO()):  # However quiet, Tune prints where its scratch is.
            results = tuner.fit()
        outcomes = {r.config["name"]: r for r in results if r.config}
    return {
        name: str(result.error).strip().splitlines()[-1] if result.error else result.metrics["text"]
        for name, result in outcomes.items()
        if not (run / named[name].folder).exists()
    }


def _bundles(settings: RLSettings) -> list[dict[str, float]]:
    """In the order in which RLlib expects them: the Algorithm, its runners, its learners."""
    learner = {"GPU": settings.learner_gpus} if settings.learner_gpus else {"CPU": 1.0}
    runner = {"CPU": 1.0} | ({"GPU": share} if (share := settings.gpus_per_runner) else {})
    return [{"CPU": 1.0}, *[runner] * settings.env_runners, *[learner] * settings.remote_learners]


def _train(config: dict[str, str], trials: dict[str, Trial], store: ray.actor.ActorHandle) -> None:
    tune_memory()
    torch.set_num_threads(1)
    trial = trials[config["name"]]
    try:
        with mirrored_paths(store, trial.name, trial.folder) as paths:
            trial.train(paths, lambda scores, text: tune.report({**scores, "text": text}))
    except UserError as error:  # Trying again would end the same way.
        tune.report({"text": f"{trial.name}: {error}"})
