"""Training an Algorithm to the end: progress, validation, logs, checkpoints and resume."""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, EPISODE_RETURN_MEAN, LEARNER_RESULTS
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

from simultrans.checkpoints import checkpoints, new_checkpoint, newest_whole
from simultrans.errors import UserError
from simultrans.files import Bundle, read_versioned, write_versioned
from simultrans.nmt.server import RESTART_REMARK
from simultrans.progress import muted, progress_bar, say
from simultrans.runs import RunPaths
from simultrans.trainers.settings import RLSettings

_CURVES = {"reward": "train/episode_return", "loss": "train/total_loss"}
_CURVE_POINTS = 40

History = list[dict[str, float]]
Report = Callable[[dict[str, float], str], None]  # Given a validation's scores, and them in words.


def train_to_end(
    build: Callable[[], Any],
    settings: RLSettings,
    paths: RunPaths,
    report: Report | None,
    from_zero: bool = False,
    keep_start: bool = False,
) -> tuple[Path, History]:
    """Return the export with the best validation score, and every validation.

    With `from_zero` the untrained weights are validated too, and can be the best. With
    `keep_start` they are exported, as `start` among the checkpoints.
    """
    logging.getLogger("ray.rllib").setLevel(logging.ERROR)
    with muted(RESTART_REMARK):
        algorithm = build()
    try:
        with SummaryWriter(paths.tensorboard) as board:
            loop = _Loop(algorithm, settings, paths, board, report or (lambda _, text: say(text)))
            if keep_start and not algorithm.sampled:
                algorithm.export(paths.checkpoints / "start")
            if from_zero and not loop.history:
                loop.record(algorithm.validate())
            loop.run()
    except ray.exceptions.RayActorError:
        raise UserError("A learner died. Run the command again to resume.") from None
    finally:
        algorithm.stop()
    return checkpoints(paths.checkpoints)[-1] / "best", loop.history


def training_curve(paths: RunPaths) -> dict[str, list[tuple[int, float]]]:
    """The mean reward and the loss of the steps that were trained on, thinned for a figure."""
    events = EventAccumulator(str(paths.tensorboard), {"scalars": 0}).Reload()
    curves = {}
    for name, tag in _CURVES.items():
        logged = events.Scalars(tag) if tag in events.Tags()["scalars"] else []
        # A resumed run logs the steps since its checkpoint again.
        points = {event.step: event.value for event in logged}
        if finite := [point for point in sorted(points.items()) if math.isfinite(point[1])]:
            parts = np.array_split(np.array(finite), min(len(finite), _CURVE_POINTS))
            curves[name] = [(int(p[-1, 0]), round(float(p[:, 1].mean()), 5)) for p in parts]
    return curves


class _Loop:
    def __init__(
        self,
        algorithm: Any,
        settings: RLSettings,
        paths: RunPaths,
        board: SummaryWriter,
        report: Report,
    ) -> None:
        self.algorithm = algorithm
        self.settings = settings
        self.paths = paths
        self.board = board
        self.report = report
        self.history: History = []
        if latest := newest_whole(paths.checkpoints, set_aside=True):
            self.history = read_versioned(latest / "progress.json", "checkpoint")["history"]
            algorithm.restore_from_path(latest)
            say(f"{paths.name}: resuming from step {algorithm.sampled:,}.")
        self.started = time.monotonic() - (self.history[-1]["seconds"] if self.history else 0)

    def since_best(self, criterion: str) -> int:
        """Validations since the best one. Of equals, the latest counts."""
        scores = [entry[criterion] for entry in reversed(self.history)]
        return scores.index(max(scores)) if scores else 0

    def run(self) -> None:
        algorithm = self.algorithm
        steps = self.settings.steps
        patience = self.settings.patience
        with progress_bar(f"Training {self.paths.name}", steps) as show:
            while algorithm.sampled < steps:
                if patience and self.since_best(algorithm.criterion) >= patience:
                    break
                result = algorithm.train()
                episode_return = self._log(result)
                note = "" if episode_return is None else f"episode return {episode_return:.3f}"
                show(algorithm.sampled, note)
                if "validation" in result or algorithm.sampled >= steps:
                    self.record(result.get("validation") or algorithm.validate())

    def record(self, scores: dict[str, float]) -> None:
        algorithm = self.algorithm
        step = self.algorithm.sampled
        for key, value in scores.items():
            self.board.add_scalar(f"validation/{key}", value, step)
        self.history.append({"steps": step, "seconds": time.monotonic() - self.started, **scores})
        earlier = checkpoints(self.paths.checkpoints)
        with new_checkpoint(self.paths.checkpoints, step) as folder:
            algorithm.save_to_path(folder)
            for part, criterion in algorithm.kept_apart.items():
                is_best = not self.since_best(criterion)
                best = folder / algorithm.exported if is_best else earlier[-1] / "best"
                Bundle.of(best / part).write(folder / "best" / part)
            write_versioned(folder / "progress.json", "checkpoint", {"history": self.history})
        self.board.flush()
        self.paths.saved()
        text = f"{self.paths.name}, step {step:,}: validation {algorithm.describe(scores)}"
        self.report(self.history[-1], text)

    def _log(self, result: dict[str, Any]) -> float | None:
        """Write the iteration's losses and mean episode return, and return the latter."""
        step = self.algorithm.sampled
        for module, values in result.get(LEARNER_RESULTS, {}).items():
            prefix = f"train/{module} " if self.algorithm.config.is_multi_agent else "train/"
            for key, value in values.items():
                if key.endswith(("loss", "entropy", "qf_mean")):
                    self.board.add_scalar(prefix + key, value, step)
        episode_return = result.get(ENV_RUNNER_RESULTS, {}).get(EPISODE_RETURN_MEAN)
        if episode_return is not None and math.isnan(episode_return):  # None has ended yet.
            return None
        if episode_return is not None:
            self.board.add_scalar("train/episode_return", episode_return, step)
        return episode_return
