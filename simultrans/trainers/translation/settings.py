"""The settings of `train-nmt` and `train-lm`."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from simultrans.config import MAX_SEED, Settings
from simultrans.models.hardware import Precision


class EpochSettings(Settings):
    epochs: int = Field(12, ge=1, description="Passes over the text")
    batch_tokens: int = Field(
        1500, ge=1, le=1_000_000, description="Target tokens in a step, over all workers"
    )
    learning_rate: float = Field(3e-3, gt=0, description="AdamW's, at its peak")
    schedule: Literal["linear", "constant"] = Field(
        "linear", description="After the warm-up the rate falls to 0, or stays"
    )
    warmup: float = Field(
        0.1, ge=0, lt=1, description="The share of the steps over which the rate rises"
    )
    weight_decay: float = Field(0.1, ge=0, description="AdamW's")
    precision: Precision = Field(
        "auto", description="`auto` is mixed bfloat16 where the hardware has it"
    )
    validate_epochs: int = Field(1, ge=1, description="Epochs between validations")
    patience: int = Field(5, ge=1, description="Stop after this many validations with no gain")
    validation_sentences: int = Field(500, ge=1, description="The first so many are used")
    checkpoint_steps: int = Field(500, ge=1, description="Steps between checkpoints")
    seed: int = Field(0, ge=0, le=MAX_SEED, description="Of every random draw")


class TuningSettings(EpochSettings):
    """How a translator is trained, whatever its shape."""

    label_smoothing: float = Field(
        0.1, ge=0, lt=1, description="The probability spread over other tokens"
    )
    prefix_share: float = Field(
        0.6, ge=0, le=1, description="The share of sentences that follow a random read/write path"
    )
    max_wait: int = Field(7, ge=1, le=400, description="The largest k of such a path")


class NMTSettings(TuningSettings):
    architecture: Literal["transformer", "gru"] = Field("gru", description="Of encoder and decoder")
    dim: int = Field(256, ge=2, le=8192, multiple_of=2, description="The width of every layer")
    embedding_dim: int | None = Field(None, ge=1, le=8192, description="GRU only. By default `dim`")
    encoder_layers: int = Field(3, ge=1, le=64, description="Transformer only")
    decoder_layers: int = Field(2, ge=1, le=64, description="Each has its own attention")
    heads: int = Field(4, ge=1, description="Transformer only")
    feed_forward: int = Field(512, ge=1, le=32_768, description="Transformer only: the inner width")
    bidirectional: bool = Field(
        False, description="The encoder reads both ways, and so encodes each prefix afresh"
    )
    dropout: float = Field(0.25, ge=0, lt=1, description="Its rate")
    workers: int = Field(1, ge=1, le=1024, description="Ray Train workers, which split each batch")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.architecture == "transformer" and self.dim % self.heads:
            raise ValueError(f"dim={self.dim} must be a multiple of heads={self.heads}.")
        if self.architecture == "transformer" and self.embedding_dim not in (None, self.dim):
            raise ValueError("embedding_dim is for the GRU; a Transformer's embeddings have dim.")
        return self


class FineTuningSettings(TuningSettings):
    lora_rank: int = Field(
        0, ge=0, le=1024, description="With 0 all weights train, and otherwise LoRA of this rank"
    )
    dropout: float | None = Field(0.0, ge=0, lt=1, description="`null` keeps the model's own")
    train_sentences: int = Field(1_000_000, ge=1, description="The first so many are used")
    validation_wait: int | None = Field(
        None, ge=1, description="Validate under wait-k. Without references it defaults to 3"
    )
    workers: int = Field(1, ge=1, le=1024, description="Ray Train workers, which split each batch")
    epochs: int = Field(1, ge=1)
    batch_tokens: int = Field(600, ge=1, le=1_000_000)
    learning_rate: float = Field(5e-4, gt=0)
    weight_decay: float = Field(0.0, ge=0)
    prefix_share: float = Field(0.3, ge=0, le=1)
    validation_sentences: int = Field(200, ge=1)
    checkpoint_steps: int = Field(200, ge=1)


class LMSettings(EpochSettings):
    dim: int = Field(
        256, ge=2, le=8192, description="The GRU's width, and that of its tied embeddings"
    )
    layers: int = Field(1, ge=1, le=64, description="Of the GRU")
    dropout: float = Field(0.2, ge=0, lt=1, description="Its rate")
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
