"""The settings of `train-dual`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from simultrans.config import MAX_BEAM, MAX_TEMPERATURE, build, merge, take_preset
from simultrans.envs.round_trip import Rules
from simultrans.errors import UserError
from simultrans.models.hardware import Precision
from simultrans.runs import resumed_values
from simultrans.trainers.dual.presets import (
    DUAL_PRESETS,
    PRETRAINED_DUAL_PRESETS,
    PRETRAINED_RIVALS,
    RIVALS,
)
from simultrans.trainers.settings import RLSettings
from simultrans.trainers.translation.settings import TuningSettings

_LORA = "For Hugging Face models. With 0 all weights train, and otherwise LoRA of this rank"


class DualSettings(Rules, RLSettings):
    steps: int = Field(65_000, ge=1, description="Monolingual sentences played, of both languages")
    validate_every: int = Field(6500, ge=1)
    validation_sentences: int = Field(500, ge=1, description="The first so many are used")
    batch_size: int = Field(
        96,
        ge=2,
        le=16_384,
        description="Sentences in each runner's game, monolingual and bilingual",
    )
    max_length: int = Field(
        50, ge=1, description="Longer monolingual sentences, in words, are left out"
    )
    baseline: bool = Field(
        True, description="Subtract the mean reward of the sentence's other middle translations"
    )
    reconstruct_from: Literal["best", "all"] = Field(
        "best", description="The middle translations from which the backward model learns"
    )
    forward_share: float = Field(
        0.25,
        gt=0,
        le=1,
        description="REINFORCE takes about this share of a game's sentences, drawn by the size of "
        "their advantages and weighted to stay unbiased",
    )
    teacher: str | None = Field(
        None,
        description="A direction, such as `en-de`, whose model plays but does not learn. For a "
        "model that is far better than its partner",
    )
    start: str | None = Field(
        None,
        description="A rival, such as `joint`, that is trained first and whose models it goes on "
        "from. Its compute is counted",
    )
    bilingual_start: float = Field(
        0.5, ge=0, lt=1, description="The bilingual share of the first batch"
    )
    bilingual_floor: float = Field(0.2, ge=0, lt=1, description="The share to which it falls")
    landing: float = Field(0.15, gt=0, le=1, description="The share of the steps that this takes")
    distil_epochs: float = Field(
        0.0, ge=0, description="Above 0, distil the judge: train for so many epochs on each round"
    )
    round_sentences: int = Field(
        15_000, ge=1, description="For distilling: the most sentences of a language in a round"
    )
    margin: float = Field(
        1.0,
        gt=0,
        description="For distilling: a translation this far behind the judge's choice is learnt "
        "from 1/e times as often",
    )
    batch_tokens: int = Field(1000, ge=1, description="For distilling: target tokens in a step")

    optimizer: Literal["adam", "sgd"] = Field(
        "adam", description="Each model has one for each role"
    )
    forward_rate: float = Field(5e-4, ge=0, description="γ₁. With 0, REINFORCE is off")
    backward_rate: float = Field(3e-3, gt=0, description="γ₂")
    anneal: bool = Field(
        True, description="The rates rise over a twentieth of the steps, then fall linearly"
    )
    weight_decay: float = Field(0.1, ge=0, description="For the backward model")
    dropout: float | None = Field(
        0.1, ge=0, lt=1, description="For the backward model. `null` keeps its own"
    )
    label_smoothing: float = Field(0.1, ge=0, lt=1, description="For the backward model")
    precision: Precision = Field(
        "auto", description="`auto` is mixed bfloat16 where the hardware has it"
    )
    prefix_share: float = Field(
        0.6, ge=0, le=1, description="The share of real pairs that follow a random read/write path"
    )
    max_wait: int = Field(7, ge=1, le=400, description="The largest k of such a path")
    lora_rank: int = Field(0, ge=0, le=1024, description=_LORA)
    runner_gpus: float = Field(0.0, ge=0, le=1, description="Each env runner's share of a GPU")
    overlap: bool = Field(
        True, description="Env runners play the next game while the learner is on the last"
    )

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.baseline and self.samples < 2 and self.forward_rate:
            raise ValueError("A baseline needs samples of at least 2. Or set baseline=false.")
        if self.bilingual_floor > self.bilingual_start:
            raise ValueError("bilingual_floor cannot exceed bilingual_start.")
        return self

    @property
    def gpus_per_runner(self) -> float:
        return self.runner_gpus

    @property
    def sides(self) -> int:
        """The languages from which games start. With no REINFORCE, a teacher's alone."""
        return 1 if self.teacher and not self.forward_rate else 2

    def bilingual_share(self, played: int) -> float:
        landed = min(played / (self.landing * self.steps), 1)
        return self.bilingual_start + landed * (self.bilingual_floor - self.bilingual_start)


class RivalSettings(TuningSettings):
    """Training on the real pairs and on back-translations, made afresh for each round."""

    rounds: int = Field(
        1,
        ge=0,
        description="Back-translations, each followed by `epochs`. With 0, only the real pairs "
        "are used",
    )
    beam: int = Field(1, ge=1, le=MAX_BEAM, description="The back-translator's")
    keep: Literal["best", "all"] = Field(
        "best", description="`all` keeps a beam's translations, weighted by their probability"
    )
    temperature: float = Field(
        0.0, ge=0, le=MAX_TEMPERATURE, description="Above 0, sample. It needs `beam=1`"
    )
    round_sentences: int | None = Field(
        None, ge=1, description="Of each language, in a round. By default all"
    )
    lora_rank: int = Field(0, ge=0, le=1024, description=_LORA)
    repeat_real: int = Field(1, ge=1, le=1000, description="Copies of the real pairs in an epoch")
    max_length: int = Field(
        50, ge=1, description="Longer monolingual sentences, in words, are left out"
    )
    dropout: float | None = Field(0.1, ge=0, lt=1, description="`null` keeps the model's own")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.beam > 1 and self.temperature:
            raise ValueError("Sampling at a temperature needs beam=1.")
        return self


# These keys steer REINFORCE, which distilling does not use.
_GAME_KEYS = ("alpha", "forward_rate", "forward_share", "baseline", "reconstruct_from", "prior")


def system_settings(
    name: str,
    values: Mapping[str, Any],
    prefix: str = "",
    pretrained: bool = False,
    run: Path | None = None,
    preset: str = "game",
) -> DualSettings | RivalSettings:
    """A system's name starts with its method. If another release began it in `run`, it keeps the
    settings that it began with."""
    match = re.fullmatch(r"(dual|continued|pseudo|joint)[\w.-]*", name)
    if not match:
        raise UserError(
            f"'{name}' cannot name a system. Start it with dual, pseudo, joint or continued, and "
            "go on with letters, digits, '.', '-' and '_'."
        )
    began = resumed_values(run, f"models/{name}", values) if run else None
    if match[1] != "dual":
        table = (PRETRAINED_RIVALS if pretrained else RIVALS)[match[1]]
        return build(RivalSettings, began or merge(table, values), prefix)
    if began:
        return build(DualSettings, began, prefix)
    return dual_settings(values, prefix, pretrained, preset)


def dual_settings(
    values: Mapping[str, Any], prefix: str = "", pretrained: bool = False, preset: str = "game"
) -> DualSettings:
    """`values` over the preset that they name, or else over `preset`. With `pretrained`, the
    tables are those for Hugging Face models."""
    tables = PRETRAINED_DUAL_PRESETS if pretrained else DUAL_PRESETS
    chosen = take_preset(values, tables | {"default": tables[preset]})
    settings = build(DualSettings, chosen, prefix)
    unused = [key for key in _GAME_KEYS if key in values]
    if settings.distil_epochs and unused:
        raise UserError(
            f"{prefix}{unused[0]} belongs to the round-trip game, and distilling has no use for "
            "it. Drop it, or give the preset game."
        )
    return settings
