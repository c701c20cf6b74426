"""The settings that define the task, shared by the env, training and evaluation."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, ValidationInfo, field_validator, model_validator

from simultrans.config import Settings
from simultrans.metrics.latency import dal, idle_steps, laal
from simultrans.nmt.model import EndingSetting
from simultrans.plugins import Code, find_plugin, names_plugin
from simultrans.policies.features.observer import DEFAULT_LAG, FEATURE_SETS, split_features
from simultrans.policies.machine import Pacing

Latency = Literal["LAAL", "DAL", "LAAL+DAL", "waits"]

MAX_ENVS = 16_384  # In one vector env. Each holds its sentence's state in the translator.
REWARDS = ("bleu", "regret", "support")
_THESIS = {"latency": "waits", "wait_penalty": 0.005, "features": "thesis"}


def judges_words(reward: str, code: Code) -> bool:
    """Whether the reward is a sum over the words written."""
    return reward == "support" if reward in REWARDS else hasattr(find_plugin(reward, code), "loss")


class Task(Settings):
    pacing: Pacing = Field(
        "read-write",
        description="Under `thesis` a COMMIT also reads a word, and the next three default to "
        "0.005, `waits` and `thesis`",
    )
    wait_penalty: float = Field(
        0.04, ge=0, description="β: the quality, from 0 to 1, that a word of latency is worth"
    )
    latency: Latency = Field("LAAL+DAL", description="What β is charged on")
    laal_floor: float | None = Field(
        None, description="A lower LAAL counts as this, so that guessing far ahead does not pay"
    )
    features: str = Field(
        "scalars",
        description="`scalars`, `named`, `live`, `thesis`, `both`, a plug-in, or a set with a "
        "plug-in added, as in `live+idea.py:Mine`",
    )
    reward: str = Field("bleu", description="`bleu`, `regret`, `support` or a plug-in")
    lags: tuple[PositiveFloat, PositiveFloat] = Field(
        (2.0, 7.0),
        description="With `features=named` or `live`, the range of the episodes' wanted lags",
    )
    horizon: int | None = Field(
        None,
        ge=1,
        description="The words that `regret` decodes after a wrong commit. `null` decodes to "
        "the end",
    )
    ending: EndingSetting = Field(
        "model", description="What follows an open source: the model's own, `untrained` or `closed`"
    )
    phrases: bool = Field(False, description="Add the action COMMIT-PHRASE")

    @model_validator(mode="before")
    @classmethod
    def _thesis_defaults(cls, values: Any) -> Any:
        thesis = isinstance(values, dict) and values.get("pacing") == "thesis"
        return {**_THESIS, **values} if thesis else values

    @model_validator(mode="after")
    def _no_phrases_when_live(self) -> Self:
        if self.phrases and self.is_live:
            raise ValueError("features=live takes no phrases.")
        return self

    @field_validator("features", "reward")
    @classmethod
    def _built_in_or_plugged(cls, value: str, field: ValidationInfo) -> str:
        known = FEATURE_SETS if field.field_name == "features" else REWARDS
        own = split_features(value)[1] if field.field_name == "features" else value
        if value not in known and not names_plugin(own):
            raise ValueError(f"Give one of {', '.join(known)}, or module:Name")
        return value

    @property
    def is_live(self) -> bool:
        return split_features(self.features)[0] == "live"

    @property
    def plugins(self) -> list[str]:
        return [
            spec for spec in (split_features(self.features)[1], self.reward) if names_plugin(spec)
        ]

    def beyond_grids(self, code: Code) -> list[str]:
        """The settings that stored grids cannot serve, each with the reason."""
        reasons = []
        if not self.is_live:
            own = split_features(self.features)[1]
            remedy = f"features=live+{own} adds yours to them" if own else "no others"
            reasons.append(f"features={self.features} (grids hold those of live, and {remedy})")
        if not judges_words(self.reward, code):
            reasons.append(
                f"reward={self.reward} (on a grid a wrong word is never written, so a reward can "
                "only judge one word at a time, as support does, or a plug-in with `loss`)"
            )
        if self.pacing != "read-write":
            reasons.append(f"pacing={self.pacing}")
        if self.latency == "waits":
            reasons.append("latency=waits (grids charge LAAL or DAL)")
        return reasons

    def latency_cost(
        self,
        delays: Sequence[float],
        source_length: float,
        reference_length: int,
        wanted: float = DEFAULT_LAG,
    ) -> float:
        """β times the latency metric. Writing nothing counts as waiting to the end.

        The less lag is `wanted`, the more a word of it costs.
        """
        delays = delays or [source_length]
        if self.latency == "waits":
            return self.wait_penalty * idle_steps(delays, source_length)
        lags = []
        if "LAAL" in self.latency:
            lag = laal(delays, source_length, reference_length)
            lags.append(lag if self.laal_floor is None else max(lag, self.laal_floor))
        if "DAL" in self.latency:
            lags.append(dal(delays, source_length))
        return self.wait_penalty * (DEFAULT_LAG / wanted) ** 2 * sum(lags) / len(lags)
