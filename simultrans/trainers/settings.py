"""The settings that every RLlib trainer has."""

from pydantic import Field

from simultrans.config import Settings


class RLSettings(Settings):
    steps: int = Field(80_000, ge=1)
    validate_every: int = Field(20_000, ge=1)
    patience: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0)
    env_runners: int = Field(1, ge=0)
    learners: int = Field(0, ge=0)  # With none, the driver learns.
    learner_gpus: float = Field(0.0, ge=0, le=1)

    @property
    def remote_learners(self) -> int:
        """A learner with a GPU is an actor, as the driver's node may have none."""
        return max(self.learners, int(self.learner_gpus > 0))
