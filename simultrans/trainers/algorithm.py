"""What all our RLlib Algorithms share: counting, validation, faults, and exporting checkpoints."""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow.fs
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    EPISODE_RETURN_MEAN,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)

from simultrans.errors import UserError
from simultrans.files import Bundle
from simultrans.trainers.settings import RLSettings

T = TypeVar("T")
TensorBatch = dict[str, Any]

_SAMPLED = (ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME)
_IDLE_SECONDS = 300
_RLLIB_SEEDS = 2**32 - 2**16  # NumPy takes 32 bits, and RLlib adds each runner's number.


def configure_common(config: Any, settings: RLSettings) -> Any:
    config.env_runners(num_env_runners=settings.env_runners, sample_timeout_s=None)
    config.learners(
        num_learners=settings.remote_learners, num_gpus_per_learner=settings.learner_gpus
    )
    # Target networks and unused heads get no gradient, which DDP must be told.
    config.framework("torch", torch_ddp_kwargs={"find_unused_parameters": True})
    # Each iteration waits this long for a dead runner, so the others must not be held up by much.
    config.fault_tolerance(
        env_runner_health_probe_timeout_s=1, delay_between_env_runner_restarts_s=0
    )
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=0)
    config.debugging(seed=settings.seed % _RLLIB_SEEDS, log_level="ERROR")
    config.validate_every = settings.validate_every
    return config


class BaseAlgorithm:
    """Mixed in ahead of an RLlib Algorithm."""

    exported: str  # The folder of a checkpoint that `export` fills.
    criterion: str  # The validation score by which the best weights are chosen.
    config: Any
    metrics: Any
    learner_group: Any
    env_runner: Any
    env_runner_group: Any
    _storage: Any
    _idle_since: float | None = None

    def validate(self) -> dict[str, float]:
        raise NotImplementedError

    @property
    def kept_apart(self) -> dict[str, str]:
        """The export's folders whose best is chosen separately, each with its score's name."""
        return {"": self.criterion}

    def describe(self, scores: dict[str, float]) -> str:
        raise NotImplementedError

    def export(self, folder: Path) -> None:
        """Write what has been learnt, in a form that needs neither Ray nor pickle."""
        raise NotImplementedError

    def sync_runners(self) -> None:
        raise NotImplementedError

    @property
    def sampled(self) -> int:
        return int(self.metrics.peek(_SAMPLED, default=0))

    @property
    def validates(self) -> bool:
        return True

    def setup(self, config: Any) -> None:
        try:
            super().setup(config)  # type: ignore[misc]
        except IndexError:  # RLlib logs why no runner started, and then takes the first of them.
            group = self.env_runner_group
            if group is None or not self.config.num_env_runners or group.healthy_worker_ids():
                raise
            raise UserError(
                "No env runner could start. Ray's error above says why. Mend that, or set "
                "env_runners=0, and run the command again to resume."
            ) from None

    def _setup_logdir(self) -> None:
        if self._storage:
            super()._setup_logdir()  # type: ignore[misc]
        else:  # Outside Tune, RLlib would leave an empty folder in ~/ray_results each time.
            self._scratch = tempfile.TemporaryDirectory(prefix="simultrans-")
            self._logdir = self._scratch.name

    def step(self) -> dict[str, Any]:
        """One iteration. Every `validate_every` steps, the result gains `validation`."""
        before = self.sampled
        every = self.config.validate_every
        result = super().step()  # type: ignore[misc]
        if self.sampled > before:
            self._idle_since = None
        else:
            self._idle()
        if self.validates and self.sampled // every > before // every:
            result["validation"] = self.validate()
        return result

    def _idle(self) -> None:
        """RLlib waits for dead runners without end."""
        self._idle_since = self._idle_since or time.monotonic()
        if time.monotonic() - self._idle_since > _IDLE_SECONDS:
            raise UserError(
                f"No env runner has answered for {_IDLE_SECONDS} s. Check that the cluster has "
                "CPUs for them, and run the command again to resume."
            )

    def diverged(self) -> UserError:
        return UserError(
            f"Training diverged by step {self.sampled:,}: a loss or a weight is not finite. The "
            "last checkpoint is intact. Lower the learning rate and train into a new --out."
        )

    def on_runners(self, task: Callable[[Any], T]) -> list[T]:
        """The results of the runners that live. RLlib would take an error, such as a dead
        server, for the runner's own death, so it comes back as a value and is raised here."""

        def guarded(runner: Any) -> T | Exception:
            try:
                return task(runner)
            except UserError as error:
                return error

        local = not self.config.num_env_runners
        results = self.env_runner_group.foreach_env_runner(guarded, local_env_runner=local)
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results

    def count(self, steps: int, returns: Sequence[float]) -> None:
        self.metrics.log_value(_SAMPLED, steps, reduce="lifetime_sum")
        if returns:
            key = (ENV_RUNNER_RESULTS, EPISODE_RETURN_MEAN)
            self.metrics.log_value(key, float(np.mean(returns)), window=1)

    def learn(
        self, batches: dict[str, dict[str, np.ndarray]], minibatch: int | None, timestep: int
    ) -> list[dict[str, Any]]:
        """`batches` are by module. Several learners share them, and each minibatch, out."""
        modules = {module: SampleBatch(columns) for module, columns in batches.items()}
        results = self.learner_group.update(
            batch=MultiAgentBatch(modules, max(map(len, modules.values()))),
            minibatch_size=minibatch and -(-minibatch // max(self.config.num_learners, 1)),
            timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: timestep},
        )
        for result in results:
            for module in batches:
                result.get(module, {}).pop("td_error", None)  # One value per transition.
        self.metrics.aggregate(results, key=LEARNER_RESULTS)
        return results

    def save_to_path(self, path: str | Path | None = None, **kwargs: Any) -> str:
        """An RLlib checkpoint, which is pickles, and in it an export, which is not."""
        filesystem = kwargs.pop("filesystem", None)
        filesystem, location = _locate(path or tempfile.mkdtemp(), filesystem)
        with tempfile.TemporaryDirectory() as scratch:
            self.export(Path(scratch, self.exported))
            files = Bundle.of(Path(scratch)).files
        saved: str = super().save_to_path(location, filesystem=filesystem, **kwargs)  # type: ignore[misc]
        for name, content in files.items():
            filesystem.create_dir(f"{saved}/{name}".rpartition("/")[0])
            with filesystem.open_output_stream(f"{saved}/{name}") as stream:
                stream.write(content)
        return saved

    def restore_from_path(self, path: str | Path, **kwargs: Any) -> None:
        filesystem, location = _locate(path, kwargs.pop("filesystem", None))
        super().restore_from_path(location, filesystem=filesystem, **kwargs)  # type: ignore[misc]
        # RLlib's own sync is asynchronous, and runners drop it if their weights seem newer.
        self.sync_runners()


def _locate(path: str | Path, filesystem: Any) -> tuple[Any, str]:
    """RLlib takes every path for a URI, and so refuses relative ones."""
    if filesystem is not None:
        return filesystem, str(path)
    if "://" in str(path):
        return pyarrow.fs.FileSystem.from_uri(str(path))
    return pyarrow.fs.LocalFileSystem(), Path(path).resolve().as_posix()
