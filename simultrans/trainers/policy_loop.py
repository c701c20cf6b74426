"""Training one policy to the end: progress, validation, logs, checkpoints, resume and export."""

import logging
import time
from pathlib import Path
from typing import Any

from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, EPISODE_RETURN_MEAN, LEARNER_RESULTS
from torch.utils.tensorboard import SummaryWriter

from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.files import read_versioned, write_versioned
from simultrans.nmt.server import RESTART_REMARK
from simultrans.progress import muted, progress_bar, say
from simultrans.runs import checkpoints, new_checkpoint
from simultrans.streaming.learned import LearnedPolicy
from simultrans.trainers.configure import algorithm_config
from simultrans.trainers.policy_settings import PolicySettings


def run_training(
    settings: PolicySettings,
    server: str,
    train: Sentences,
    validation: Sentences,
    run: Path,
    name: str,
) -> None:
    """Write the policy with the best validation return to `run/policies/name`."""
    logging.getLogger("ray.rllib").setLevel(logging.ERROR)
    with muted(RESTART_REMARK):
        algorithm = algorithm_config(settings, server, train, validation).build_algo()
    try:
        folder = run / "checkpoints" / name
        history: list[dict[str, float]] = []
        for latest in checkpoints(folder)[-1:]:
            history = read_versioned(latest / "progress.json", "checkpoint")["history"]
            algorithm.restore_from_path(latest)
            say(f"{name}: resuming from step {algorithm.sampled:,}.")
        with SummaryWriter(run / "tensorboard" / name) as board:
            _train(algorithm, settings, history, folder, board, name)
    finally:
        algorithm.stop()
    best = LearnedPolicy.load(checkpoints(folder)[-1] / "best")
    best.training |= {
        "settings": settings.model_dump(),
        "against": "agreement" if validation.references is None else "references",
        "history": history,
    }
    best.save(run / "policies" / name)


def _train(
    algorithm: Any,
    settings: PolicySettings,
    history: list[dict[str, float]],
    folder: Path,
    board: SummaryWriter,
    name: str,
) -> None:
    quality = "BLEU" if algorithm.config.validation_sentences.references else "agreement"
    started = time.monotonic() - (history[-1]["seconds"] if history else 0)
    with progress_bar(f"Training {name}", settings.steps) as show:
        while algorithm.sampled < settings.steps:
            result = algorithm.train()
            step = algorithm.sampled
            episode_return = _log(board, result, step)
            show(step, "" if episode_return is None else f"episode return {episode_return:.3f}")
            scores = result.get("validation")
            if scores is None and step >= settings.steps:
                scores = algorithm.validate()
            if scores is not None:
                for key, value in scores.items():
                    board.add_scalar(f"validation/{key}", value, step)
                history.append({"steps": step, "seconds": time.monotonic() - started, **scores})
                _save(algorithm, history, folder)
                say(
                    f"{name}, step {step:,}: validation {quality} {scores['BLEU']:.1f} at LAAL "
                    f"{scores['LAAL']:.2f}, DAL {scores['DAL']:.2f}; return {scores['return']:.3f}"
                )


def _log(board: SummaryWriter, result: dict[str, Any], step: int) -> float | None:
    """Write the iteration's losses and mean episode return, and return the latter."""
    for key, value in result.get(LEARNER_RESULTS, {}).get(DEFAULT_MODULE_ID, {}).items():
        if key.endswith(("loss", "entropy", "qf_mean")):
            board.add_scalar(f"train/{key}", value, step)
    episode_return = result.get(ENV_RUNNER_RESULTS, {}).get(EPISODE_RETURN_MEAN)
    if episode_return is not None:
        board.add_scalar("train/episode_return", episode_return, step)
    return episode_return


def _save(algorithm: Any, history: list[dict[str, float]], folder: Path) -> None:
    best = algorithm.policy()
    if not all(weights.isfinite().all() for weights in best.network.parameters()):
        raise UserError(
            f"Training diverged before step {algorithm.sampled:,}; the last checkpoint is intact. "
            "Lower learning_rate and train into a new --out."
        )
    if history[-1]["return"] < max(entry["return"] for entry in history):
        best = LearnedPolicy.load(checkpoints(folder)[-1] / "best")
    with new_checkpoint(folder, algorithm.sampled) as checkpoint:
        algorithm.save_to_path(checkpoint)
        best.save(checkpoint / "best")
        write_versioned(checkpoint / "progress.json", "checkpoint", {"history": history})
