"""Supervised training of a translator, in one process or as one of several workers."""

import math
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed, nn
from torch.utils.tensorboard import SummaryWriter

from simultrans.data import units
from simultrans.data.batching import token_batches
from simultrans.data.corpus import Corpus
from simultrans.errors import UserError
from simultrans.files import read_versioned, write_versioned
from simultrans.metrics.quality import corpus_bleu
from simultrans.models.gru import GRUShape, GRUTranslator
from simultrans.models.hardware import has_bfloat16
from simultrans.models.loss import cross_entropy
from simultrans.models.transformer import Transformer, TransformerShape
from simultrans.nmt.folder import load_weights, save_model, save_weights
from simultrans.nmt.model import native_model
from simultrans.nmt.search import translate_whole
from simultrans.progress import progress_bar, say
from simultrans.runs import checkpoints, new_checkpoint
from simultrans.trainers.nmt_settings import NMTSettings
from simultrans.trainers.prefixes import Batch, PrefixBatcher


def new_network(
    settings: NMTSettings, source_vocabulary: int, target_vocabulary: int
) -> GRUTranslator | Transformer:
    common: dict[str, Any] = {
        "source_vocabulary": source_vocabulary,
        "target_vocabulary": target_vocabulary,
        "dim": settings.dim,
        "decoder_layers": settings.decoder_layers,
        "causal": not settings.bidirectional,
        "dropout": settings.dropout,
    }
    if settings.architecture == "gru":
        embedding_dim = settings.embedding_dim or settings.dim
        return GRUTranslator(GRUShape(**common, embedding_dim=embedding_dim))
    shape = TransformerShape(
        **common,
        heads=settings.heads,
        head_dim=settings.dim // settings.heads,
        feed_forward=settings.feed_forward,
        encoder_layers=settings.encoder_layers,
    )
    return Transformer(shape)


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)  # One entry per epoch.

    @property
    def best(self) -> dict[str, float]:
        """Of equal epochs the latest, as a young model can score zero for a while."""
        return max(reversed(self.history), key=lambda epoch: epoch["BLEU"])


class SupervisedTrainer:
    """Every random draw follows from the seed and the step, so a resumed run repeats exactly."""

    def __init__(
        self,
        corpus: Corpus,
        pair: tuple[str, str],
        settings: NMTSettings,
        run: Path,
        device: torch.device,
    ) -> None:
        self.settings, self.run = settings, run
        parallel = distributed.is_available() and distributed.is_initialized()
        self.rank = distributed.get_rank() if parallel else 0
        self.world = distributed.get_world_size() if parallel else 1
        self.source, self.target = (corpus.tokenizer(language) for language in pair)
        self.sources, self.targets = (corpus.tokens("train", language) for language in pair)
        self.validation = [corpus.texts("valid", x, settings.validation_sentences) for x in pair]
        self.steps_per_epoch = len(self._batches(0))

        torch.manual_seed(settings.seed)
        self.network = new_network(settings, len(self.source.pieces), len(self.target.pieces))
        self.network.to(device)
        self.batcher = PrefixBatcher(
            self.network, self.source, self.target, settings.prefix_share, settings.max_wait
        )
        parameters = list(self.network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.dim() > 1]},
            {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(
            groups, betas=(0.9, 0.98), weight_decay=settings.weight_decay, fused=True
        )
        automatic = settings.precision == "auto" and has_bfloat16(device)
        self.bfloat16 = automatic or settings.precision == "bfloat16"
        self.progress = Progress()
        self._resume()
        self.module: nn.Module = (
            nn.parallel.DistributedDataParallel(self.network) if parallel else self.network
        )

    def train(self) -> None:
        """Train to the last epoch or to early stopping, then write the best epoch to `model/`."""
        settings, progress = self.settings, self.progress
        total = settings.epochs * self.steps_per_epoch
        started = time.monotonic() - progress.seconds
        with progress_bar("Training the translator", total) as show:
            while progress.step < total and not self._stalled():
                epoch, done = divmod(progress.step, self.steps_per_epoch)
                for indices in self._batches(epoch)[done:]:
                    loss = self._update(indices, progress.step / total)
                    progress.step += 1
                    epoch_over = progress.step % self.steps_per_epoch == 0
                    if epoch_over:
                        self._validate(epoch + 1, loss)
                    progress.seconds = time.monotonic() - started
                    if self.rank == 0:
                        show(progress.step, f"epoch {epoch + 1}, loss {loss:.2f}")
                        if epoch_over or progress.step % settings.checkpoint_steps == 0:
                            self._save(improved=epoch_over and progress.best["epoch"] == epoch + 1)
        if self.rank == 0:
            load_weights(self.network, self._checkpoints()[-1] / "best.safetensors")
            training = {"settings": settings.model_dump(), **asdict(progress)}
            save_model(self.run / "model", self.network, self.source, self.target, training)

    def _batches(self, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([self.settings.seed, epoch])
        return token_batches(self.targets.lengths + 1, self.settings.batch_tokens, rng)

    def _stalled(self) -> bool:
        history = self.progress.history
        return (
            bool(history) and len(history) - self.progress.best["epoch"] >= self.settings.patience
        )

    def _update(self, indices: np.ndarray, elapsed: float) -> float:
        settings = self.settings
        rng = np.random.default_rng([settings.seed, self.progress.step, self.rank, 1])
        torch.manual_seed(int(rng.integers(2**63)))
        share = indices[self.rank :: self.world] if len(indices) >= self.world else indices
        batch = self.batcher([(self.sources[i], self.targets[i]) for i in share], rng)

        rise = min(1.0, (elapsed + 1e-4) / settings.warmup) if settings.warmup else 1.0
        fall = min(1.0, (1 - elapsed) / (1 - settings.warmup))
        for group in self.optimizer.param_groups:
            group["lr"] = (
                settings.learning_rate * rise * (fall if settings.schedule == "linear" else 1)
            )
        self.optimizer.zero_grad()
        loss = self._loss(batch)
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        if not math.isfinite(norm):
            raise UserError(
                f"Training diverged at step {self.progress.step}; the last checkpoint is intact. "
                "Lower learning_rate and train into a new --out."
            )
        self.optimizer.step()
        return loss.item()

    def _loss(self, batch: Batch) -> torch.Tensor:
        with torch.autocast(self.network.device.type, torch.bfloat16, self.bfloat16):
            logits = self.module(batch.source, batch.target, batch.visible)
        return cross_entropy(logits, batch.labels, self.settings.label_smoothing)

    def _validate(self, epoch: int, loss: float) -> None:
        bleu = [0.0]
        if self.rank == 0:
            self.network.eval()
            sources, references = self.validation
            found = translate_whole(native_model(self.network, self.source, self.target), sources)
            self.network.train()
            spaced = (
                [" ".join(units.split(text, self.target.unit)) for text in side]
                for side in (found, references)
            )
            bleu[0] = corpus_bleu(next(spaced), next(spaced), lowercase=True)[0]
            say(f"Epoch {epoch}: loss {loss:.2f}, validation BLEU {bleu[0]:.1f}")
            with SummaryWriter(self.run / "tensorboard" / "nmt") as board:
                board.add_scalar("train/loss", loss, self.progress.step)
                board.add_scalar("validation/BLEU", bleu[0], self.progress.step)
        if self.world > 1:
            distributed.broadcast_object_list(bleu)
        self.progress.history.append({"epoch": epoch, "loss": loss, "BLEU": bleu[0]})

    def _checkpoints(self) -> list[Path]:
        return checkpoints(self.run / "checkpoints" / "nmt")

    def _save(self, improved: bool) -> None:
        earlier = self._checkpoints()
        with new_checkpoint(self.run / "checkpoints" / "nmt", self.progress.step) as folder:
            save_weights(self.network, folder / "model.safetensors")
            torch.save(self.optimizer.state_dict(), folder / "optimizer.pt")
            best = folder / "model.safetensors"
            if earlier and not improved:
                best = earlier[-1] / "best.safetensors"
            (folder / "best.safetensors").write_bytes(best.read_bytes())
            write_versioned(folder / "progress.json", "checkpoint", asdict(self.progress))

    def _resume(self) -> None:
        for folder in self._checkpoints()[-1:]:
            self.progress = Progress(**read_versioned(folder / "progress.json", "checkpoint"))
            load_weights(self.network, folder / "model.safetensors")
            state = torch.load(folder / "optimizer.pt", self.network.device, weights_only=True)
            self.optimizer.load_state_dict(state)
            if self.rank == 0:
                say(f"Resuming from step {self.progress.step:,}.")
