"""Rewrite the manual's tables of keys and features from the code: python docs/generate.py"""

import json
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from simultrans.config import Settings
from simultrans.data.prepare import PrepareSettings
from simultrans.envs.task import Task
from simultrans.evaluation.evaluate import EvaluationSettings
from simultrans.policies.features.live import SPEECH
from simultrans.policies.features.named import PACE, STATE
from simultrans.policies.features.observer import SCALARS
from simultrans.trainers.dual.settings import DUAL_PRESETS, dual_settings, system_settings
from simultrans.trainers.policy.settings import POLICY_PRESETS, policy_settings
from simultrans.trainers.translation.settings import (
    NMT_PRESETS,
    FineTuningSettings,
    LMSettings,
    NMTSettings,
)
from simultrans.web.settings import DeploymentSettings, ServeSettings

_BLOCK = re.compile(r"(<!-- generated: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _yaml(value: Any) -> str:
    return "`" + json.dumps(value, ensure_ascii=False).replace('"', "") + "`"


def _meaning(settings: Settings, key: str) -> str:
    """A subclass that changes only a default keeps its parent's description."""
    fields = [c.model_fields.get(key) for c in type(settings).__mro__ if issubclass(c, Settings)]
    meaning = next(field.description for field in fields if field and field.description)
    own = type(settings).model_fields[key]
    if get_origin(own.annotation) is Literal:
        meaning += f" ({', '.join(map(_yaml, get_args(own.annotation)))})"
    limits = [limit for rule in own.metadata if (limit := getattr(rule, "le", 0)) > 1]
    return meaning + "".join(f". At most {limit:,}" for limit in limits)


def keys(variants: Mapping[str, Settings], but: Container[str] = ()) -> str:
    """A column for each variant, blank where it is the same as the first."""
    first, *others = (settings.model_dump(mode="json") for settings in variants.values())
    rows = (
        [
            f"`{key}`",
            _yaml(value),
            *(_yaml(other[key]) * (other[key] != value) for other in others),
            _meaning(next(iter(variants.values())), key),
        ]
        for key, value in first.items()
        if key not in but
    )
    return _table(["Key", *variants, "Meaning"], rows)


def features(meanings: Mapping[str, str], first: int = 0) -> str:
    rows = ([str(i), f"`{name}`", text] for i, (name, text) in enumerate(meanings.items(), first))
    return _table(["Index", "Name", "Meaning"], rows)


def tables() -> dict[str, str]:
    policies = {f"`{name}`": policy_settings({}, name) for name in POLICY_PRESETS}
    policies |= {f"`learner={name}`": policy_settings({"learner": name}) for name in ("pg", "ppo")}
    duals = {f"`{name}`": dual_settings({"preset": name}) for name in DUAL_PRESETS}
    rivals = {f"`{name}`": system_settings(name, {}) for name in ("pseudo", "joint", "continued")}
    return {
        "prepare": keys({"Default": PrepareSettings()}),
        "train-nmt": keys({f"`{name}`": NMTSettings(**v) for name, v in NMT_PRESETS.items()}),
        "fine-tuning": keys({"Default": FineTuningSettings()}),
        "train-lm": keys({"Default": LMSettings()}),
        "train-policy": keys(policies),
        "train-dual": keys(duals | {"Hugging Face models": dual_settings({}, pretrained=True)}),
        "rivals": keys(
            rivals | {"`pseudo`, Hugging Face": system_settings("pseudo", {}, "", True)}
        ),
        "evaluate": keys({"Default": EvaluationSettings()}),
        "serve": keys({"Default": ServeSettings()}),
        "ray-serve": keys(
            {"Default": DeploymentSettings(model="NAME")}, ServeSettings.model_fields
        ),
        "task": keys({"Default": Task()}),
        "scalars": features(SCALARS),
        "named": features(STATE | PACE),
        "live": features(SPEECH, len(STATE)),
    }


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    made = tables()
    return {
        page: _BLOCK.sub(
            lambda block: block[1] + made[block[2]] + block[3], page.read_text("utf-8")
        )
        for page in Path(__file__).parent.glob("*.md")
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
