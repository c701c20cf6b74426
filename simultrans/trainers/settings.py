"""The settings that every RLlib trainer has."""

from typing import Self

from pydantic import Field, model_validator

from simultrans.config import MAX_SEED, Settings


class RLSettings(Settings):
    steps: int = Field(80_000, ge=1, description="Env steps")
    validate_every: int = Field(
        20_000, ge=1, description="Env steps between validations, each with a checkpoint"
    )
    patience: int | None = Field(
        None, ge=1, description="Stop after this many validations with no gain"
    )
    seed: int = Field(0, ge=0, le=MAX_SEED, description="Of every random draw")
    env_runners: int = Field(
        1,
        ge=0,
        le=10_000,
        description="Actors of one CPU each. With 0, the driver samples. If it is not given, as "
        "many as [the cluster has room for](cluster.md#placement)",
    )
    learners: int = Field(
        0,
        ge=0,
        le=1024,
        description="Actors that split each batch. With 0 and no `learner_gpus`, the driver learns",
    )
    learner_gpus: float = Field(
        0.0,
        ge=0,
        le=1,
        description="Each learner's share of a GPU. Several learners need a whole one each",
    )

    @model_validator(mode="after")
    def _learners_fit(self) -> Self:
        if self.learners > 1 and 0 < self.learner_gpus < 1:
            raise ValueError(
                "Several learners need a whole GPU each, as RLlib cannot put two on one. Set "
                "learner_gpus=1, or learners=1."
            )
        return self

    @property
    def gpus_per_runner(self) -> float:
        return 0.0

    @property
    def remote_learners(self) -> int:
        """A learner with a GPU is an actor, as the driver's node may have none."""
        return max(self.learners, int(self.learner_gpus > 0))
