"""The settings of `train-dual`. docs/configuration.md explains each."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from simultrans.config import build, merge, take_preset
from simultrans.envs.round_trip import Rules
from simultrans.errors import UserError
from simultrans.models.hardware import Precision
from simultrans.trainers.settings import RLSettings
from simultrans.trainers.translation.settings import TuningSettings


class DualSettings(Rules, RLSettings):
    steps: int = Field(65_000, ge=1)
    validate_every: int = Field(6500, ge=1)
    validation_sentences: int = Field(500, ge=1)
    batch_size: int = Field(96, ge=2)
    max_length: int = Field(50, ge=1)
    baseline: bool = True
    reconstruct_from: Literal["best", "all"] = "best"
    bilingual_start: float = Field(0.5, ge=0, lt=1)
    bilingual_floor: float = Field(0.2, ge=0, lt=1)
    landing: float = Field(0.15, gt=0, le=1)

    optimizer: Literal["adam", "sgd"] = "adam"
    forward_rate: float = Field(5e-4, ge=0)  # γ₁
    backward_rate: float = Field(3e-3, gt=0)  # γ₂
    anneal: bool = True
    weight_decay: float = Field(0.1, ge=0)
    dropout: float | None = Field(0.1, ge=0, lt=1)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    precision: Precision = "auto"
    prefix_share: float = Field(0.6, ge=0, le=1)
    max_wait: int = Field(7, ge=1)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.baseline and self.samples < 2 and self.forward_rate:
            raise ValueError("A baseline needs samples of at least 2. Or set baseline=false.")
        if self.bilingual_floor > self.bilingual_start:
            raise ValueError("bilingual_floor cannot exceed bilingual_start.")
        return self

    def bilingual_share(self, played: int) -> float:
        landed = min(played / (self.landing * self.steps), 1)
        return self.bilingual_start + landed * (self.bilingual_floor - self.bilingual_start)


DUAL_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    # Both gradients are unbiased estimates of the expected reward's.
    "sampled": {
        "search": "sample",
        "reconstruct_from": "all",
        "per_token": True,
        "alpha": 0.5,
        "steps": 39_000,
        "batch_size": 64,
        "bilingual_floor": 0.1,
        "forward_rate": 2e-4,
        "backward_rate": 2e-3,
    },
    # The slides' pseudo-code, with their batch size and length limit.
    "paper": {
        "search": "beam",
        "samples": 2,
        "baseline": False,
        "reconstruct_from": "all",
        "per_token": False,
        "batch_size": 80,
        "max_length": 50,
        "optimizer": "sgd",
        "alpha": 0.005,
        "forward_rate": 0.02,
        "backward_rate": 0.7,
        "anneal": False,
        "weight_decay": 0.0,
        "label_smoothing": 0.0,
        "prefix_share": 0.0,
    },
}


class RivalSettings(TuningSettings):
    """Training on the real pairs and on back-translations, made afresh for each round."""

    rounds: int = Field(1, ge=0)  # With none, the real pairs alone are trained on, once.
    beam: int = Field(1, ge=1)
    keep: Literal["best", "all"] = "best"
    temperature: float = Field(0.0, ge=0)
    repeat_real: int = Field(1, ge=1)
    max_length: int = Field(50, ge=1)
    dropout: float | None = Field(0.1, ge=0, lt=1)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.beam > 1 and self.temperature:
            raise ValueError("Sampling at a temperature needs beam=1.")
        return self


_RIVALS: dict[str, dict[str, Any]] = {
    "continued": {"rounds": 0, "epochs": 4, "learning_rate": 5e-4, "dropout": None},
    "pseudo": {"epochs": 4, "beam": 3, "learning_rate": 3e-3},
    "joint": {"rounds": 2, "epochs": 2, "beam": 2, "keep": "all", "learning_rate": 3e-3},
}


def system_settings(
    name: str, values: Mapping[str, Any], prefix: str = ""
) -> DualSettings | RivalSettings:
    """A system's name starts with its method."""
    match = re.fullmatch(r"(dual|continued|pseudo|joint)[\w.-]*", name)
    if not match:
        raise UserError(
            f"'{name}' cannot name a system. Start it with dual, pseudo, joint or continued, and "
            "go on with letters, digits, '.', '-' and '_'."
        )
    if match[1] == "dual":
        return dual_settings(values, prefix)
    return build(RivalSettings, merge(_RIVALS[match[1]], values), prefix)


def dual_settings(values: Mapping[str, Any], prefix: str = "") -> DualSettings:
    return build(DualSettings, take_preset(values, DUAL_PRESETS), prefix)
