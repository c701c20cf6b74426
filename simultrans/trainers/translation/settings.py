"""The settings of `train-nmt` and `train-lm`."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from simultrans.config import Settings
from simultrans.models.hardware import Precision


class EpochSettings(Settings):
    epochs: int = Field(12, ge=1)
    batch_tokens: int = Field(1500, ge=1)
    learning_rate: float = Field(3e-3, gt=0)
    schedule: Literal["linear", "constant"] = "linear"
    warmup: float = Field(0.1, ge=0, lt=1)
    weight_decay: float = Field(0.1, ge=0)
    precision: Precision = "auto"
    validate_epochs: int = Field(1, ge=1)
    patience: int = Field(5, ge=1)
    validation_sentences: int = Field(500, ge=1)
    checkpoint_steps: int = Field(500, ge=1)
    seed: int = Field(0, ge=0)


class TuningSettings(EpochSettings):
    """How a translator is trained, whatever its shape."""

    label_smoothing: float = Field(0.1, ge=0, lt=1)
    prefix_share: float = Field(0.6, ge=0, le=1)
    max_wait: int = Field(7, ge=1)


class NMTSettings(TuningSettings):
    architecture: Literal["transformer", "gru"] = "gru"
    dim: int = Field(256, ge=2, multiple_of=2)
    embedding_dim: int | None = Field(None, ge=1)
    encoder_layers: int = Field(3, ge=1)
    decoder_layers: int = Field(2, ge=1)
    heads: int = Field(4, ge=1)
    feed_forward: int = Field(512, ge=1)
    bidirectional: bool = False
    dropout: float = Field(0.25, ge=0, lt=1)
    workers: int = Field(1, ge=1)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.architecture == "transformer" and self.dim % self.heads:
            raise ValueError(f"dim={self.dim} must be a multiple of heads={self.heads}.")
        if self.architecture == "transformer" and self.embedding_dim not in (None, self.dim):
            raise ValueError("embedding_dim is for the GRU; a Transformer's embeddings have dim.")
        return self


class LMSettings(EpochSettings):
    dim: int = Field(256, ge=2)
    layers: int = Field(1, ge=1)
    dropout: float = Field(0.2, ge=0, lt=1)
    epochs: int = Field(5, ge=1)
    learning_rate: float = Field(5e-3, gt=0)


NMT_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "transformer": {"architecture": "transformer", "dropout": 0.1, "learning_rate": 2e-3},
    # Table 6.2. Its 5,000 epochs are a ceiling that early stopping does not reach.
    "thesis": {
        "architecture": "gru",
        "dim": 500,
        "embedding_dim": 1024,
        "decoder_layers": 1,
        "dropout": 0.0,
        "prefix_share": 0.0,
        "epochs": 5000,
        "learning_rate": 1e-4,
        "schedule": "constant",
        "warmup": 0.0,
        "weight_decay": 0.0,
        "label_smoothing": 0.0,
    },
}
