"""Supervised training's loop: epochs, validation, early stopping, checkpoints and resume."""

import io
import math
import time
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.utils.tensorboard import SummaryWriter

from simultrans.checkpoints import checkpoints, new_checkpoint, newest_whole
from simultrans.data.batching import token_batches
from simultrans.errors import UserError
from simultrans.files import read_versioned, write_versioned
from simultrans.models.hardware import mixed_precision
from simultrans.nmt.folder import load_weights, save_weights
from simultrans.progress import progress_bar, say
from simultrans.runs import RunPaths
from simultrans.trainers.translation.settings import EpochSettings


@dataclass
class TrainingState:
    step: int = 0
    seconds: float = 0.0
    tokens: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # One entry per epoch.


def adamw(network: nn.Module, weight_decay: float) -> torch.optim.AdamW:
    parameters = list(network.parameters())
    groups: list[dict[str, Any]] = [
        {"params": [p for p in parameters if p.dim() > 1]},
        {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True)


class EpochTrainer(ABC):
    """Every random draw follows from the seed and the step, so a resumed run repeats exactly."""

    metric: str
    larger_is_better = True

    def __init__(
        self, network: nn.Module, lengths: np.ndarray, settings: EpochSettings, paths: RunPaths
    ) -> None:
        """`lengths` are the tokens that each example is trained on."""
        self.network = network
        self.lengths = lengths
        self.settings = settings
        self.paths = paths
        self.device = next(network.parameters()).device
        parallel = distributed.is_available() and distributed.is_initialized()
        self.rank = distributed.get_rank() if parallel else 0
        self.world = distributed.get_world_size() if parallel else 1
        self.steps_per_epoch = len(self._batches(0))
        self.optimizer = adamw(self.trained, settings.weight_decay)
        self.progress = TrainingState()
        self._resume()
        self.module = nn.parallel.DistributedDataParallel(network) if parallel else network

    @abstractmethod
    def _loss(self, indices: np.ndarray, rng: np.random.Generator) -> Tensor: ...

    @abstractmethod
    def _score(self) -> float:
        """The metric, on validation text."""

    @abstractmethod
    def _export(self, training: dict[str, Any]) -> None: ...

    @property
    def trained(self) -> nn.Module:
        """The weights that change, and that checkpoints hold."""
        return self.network

    @property
    def best(self) -> dict[str, float]:
        """Of equal epochs the latest, as a young model can score zero for a while."""
        choose = max if self.larger_is_better else min
        return choose(reversed(self.progress.history), key=lambda epoch: epoch[self.metric])

    def train(self) -> None:
        """Train to the last epoch or to early stopping, then export the best epoch."""
        settings = self.settings
        progress = self.progress
        total = settings.epochs * self.steps_per_epoch
        started = time.monotonic() - progress.seconds
        with progress_bar(f"Training {self.paths.name}", total) as show:
            while progress.step < total and not self._stalled():
                epoch, done = divmod(progress.step, self.steps_per_epoch)
                for indices in self._batches(epoch)[done:]:
                    loss = self._update(indices, progress.step / total)
                    progress.step += 1
                    progress.tokens += int(self.lengths[indices].sum())
                    epoch_over = progress.step % self.steps_per_epoch == 0
                    validated = epoch_over and (
                        (epoch + 1) % settings.validate_epochs == 0 or progress.step == total
                    )
                    if validated:
                        self._validate(epoch + 1, loss)
                    progress.seconds = time.monotonic() - started
                    if self.rank == 0:
                        show(progress.step, f"epoch {epoch + 1}, loss {loss:.2f}")
                        if validated or progress.step % settings.checkpoint_steps == 0:
                            self._save(improved=validated and self.best["epoch"] == epoch + 1)
        if self.rank == 0:
            load_weights(self.trained, checkpoints(self.paths.checkpoints)[-1] / "best.safetensors")
            self._export({"settings": settings.model_dump(), **asdict(progress)})

    def _batches(self, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([self.settings.seed, epoch])
        return token_batches(self.lengths, self.settings.batch_tokens, rng)

    def _stalled(self) -> bool:
        history = self.progress.history
        return bool(history) and history[::-1].index(self.best) >= self.settings.patience

    def _update(self, indices: np.ndarray, elapsed: float) -> float:
        settings = self.settings
        rng = np.random.default_rng([settings.seed, self.progress.step, self.rank, 1])
        torch.manual_seed(int(rng.integers(2**63)))
        share = indices[self.rank :: self.world] if len(indices) >= self.world else indices

        rise = min(1.0, (elapsed + 1e-4) / settings.warmup) if settings.warmup else 1.0
        fall = min(1.0, (1 - elapsed) / (1 - settings.warmup))
        for group in self.optimizer.param_groups:
            group["lr"] = (
                settings.learning_rate * rise * (fall if settings.schedule == "linear" else 1)
            )
        self.optimizer.zero_grad()
        loss = self._loss(share, rng)
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        if not math.isfinite(norm):
            raise UserError(
                f"Training diverged at step {self.progress.step}; the last checkpoint is intact. "
                "Lower learning_rate and train into a new --out."
            )
        self.optimizer.step()
        return loss.item()

    def _forward(self, *inputs: Any) -> Tensor:
        with mixed_precision(self.device, self.settings.precision):
            return self.module(*inputs)

    def _validate(self, epoch: int, loss: float) -> None:
        score = [0.0]
        if self.rank == 0:
            self.network.eval()
            score[0] = self._score()
            self.network.train()
            say(
                f"{self.paths.name}, epoch {epoch}: loss {loss:.2f}, "
                f"validation {self.metric} {score[0]:.1f}"
            )
            with SummaryWriter(self.paths.tensorboard) as board:
                board.add_scalar("train/loss", loss, self.progress.step)
                board.add_scalar(f"validation/{self.metric}", score[0], self.progress.step)
        if self.world > 1:
            distributed.broadcast_object_list(score)
        self.progress.history.append({"epoch": epoch, "loss": loss, self.metric: score[0]})

    def _save(self, improved: bool) -> None:
        earlier = checkpoints(self.paths.checkpoints)
        with new_checkpoint(self.paths.checkpoints, self.progress.step) as folder:
            save_weights(self.trained, folder / "model.safetensors")
            # Given a path, torch would report a full disk as a RuntimeError of its own.
            state = io.BytesIO()
            torch.save(self.optimizer.state_dict(), state)
            (folder / "optimizer.pt").write_bytes(state.getbuffer())
            best = folder / "model.safetensors"
            if earlier and not improved:
                best = earlier[-1] / "best.safetensors"
            (folder / "best.safetensors").write_bytes(best.read_bytes())
            write_versioned(folder / "progress.json", "checkpoint", asdict(self.progress))
        self.paths.saved()

    def _resume(self) -> None:
        if folder := newest_whole(self.paths.checkpoints, set_aside=True):
            self.progress = TrainingState(**read_versioned(folder / "progress.json", "checkpoint"))
            load_weights(self.trained, folder / "model.safetensors")
            state = torch.load(folder / "optimizer.pt", self.device, weights_only=True)
            self.optimizer.load_state_dict(state)
            if self.rank == 0:
                say(f"Resuming from step {self.progress.step:,}.")
