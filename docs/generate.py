"""Rewrite the manual's lists of keys and features from the code: python docs/generate.py"""

import json
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from simultrans.config import Settings
from simultrans.data.prepare import PrepareSettings
from simultrans.evaluation.evaluate import EvaluationSettings
from simultrans.policies.features.live import SPEECH
from simultrans.policies.features.named import PACE, STATE
from simultrans.policies.features.observer import SCALARS
from simultrans.trainers.dual.presets import (
    DUAL_PRESETS,
    PRETRAINED_DUAL_PRESETS,
    PRETRAINED_RIVALS,
    RIVALS,
)
from simultrans.trainers.dual.settings import DualSettings, RivalSettings
from simultrans.trainers.ending.settings import EndingSettings
from simultrans.trainers.policy.presets import POLICY_PRESETS
from simultrans.trainers.policy.settings import PolicySettings
from simultrans.trainers.translation.settings import (
    NMT_PRESETS,
    FineTuningSettings,
    LMSettings,
    NMTSettings,
)
from simultrans.web.settings import DeploymentSettings, ModelSettings, ServeSettings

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


def keys(settings: Settings, but: Container[str] = ()) -> str:
    return "".join(
        f"- `{_assignments({key: value})}`: {_meaning(settings, key)}\n"
        for key, value in settings.model_dump(mode="json").items()
        if key not in but
    )


def besides(settings: Settings, known: Settings) -> str:
    """The keys that mean what they do in `known` are only listed."""
    values = settings.model_dump(mode="json")
    shared = {
        key: value
        for key, value in values.items()
        if key in type(known).model_fields and _meaning(settings, key) == _meaning(known, key)
    }
    return f"These are as above: `{_assignments(shared)}`\n\n{keys(settings, shared)}"


def _assignments(table: Mapping[str, Any]) -> str:
    return " ".join(
        f"{key}={_yaml(value).strip('`').replace(' ', '')}" for key, value in table.items()
    )


def presets(tables: Mapping[str, Mapping[str, Any]]) -> str:
    return "".join(
        f"- {name}: `{_assignments(table)}`\n" for name, table in tables.items() if table
    )


def policy_presets() -> str:
    """What a preset's learners share, and then what each has besides."""
    tables = {}
    for name, learners in POLICY_PRESETS.items():
        each = learners.values()
        shared = {
            k: v for k, v in learners["dqn"].items() if all((k, v) in t.items() for t in each)
        }
        tables[f"**{name}**"] = shared
        for learner, table in learners.items():
            own = {key: value for key, value in table.items() if key not in shared}
            tables[f"**{name}**, with {learner}"] = own
    return presets(tables)


def features(meanings: Mapping[str, str]) -> str:
    """Neighbours of one meaning share a row."""
    rows = (
        [" ".join(f"`{name}`" for name in names), meaning]
        for meaning, names in groupby(meanings, meanings.__getitem__)
    )
    return _table(["Name", "Meaning"], rows)


def tables() -> dict[str, str]:
    def named(own: Mapping[str, Any], pretrained: Mapping[str, Any]) -> dict[str, Any]:
        found = {f"**{name}**": table for name, table in own.items()}
        return found | {f"**{name}**, Hugging Face": table for name, table in pretrained.items()}

    own_scalars = {name: meaning for name, meaning in SCALARS.items() if name not in STATE}
    return {
        "prepare": keys(PrepareSettings()),
        "train-nmt": keys(NMTSettings()),
        "nmt-presets": presets(named(NMT_PRESETS, {})),
        "fine-tuning": besides(FineTuningSettings(), NMTSettings()),
        "train-lm": besides(LMSettings(), NMTSettings()),
        "anticipate": keys(EndingSettings()),
        "train-policy": keys(PolicySettings()),
        "policy-presets": policy_presets(),
        "train-dual": besides(DualSettings(), PolicySettings()),
        "dual-presets": presets(named(DUAL_PRESETS, PRETRAINED_DUAL_PRESETS)),
        "rivals": besides(RivalSettings(), NMTSettings()),
        "rival-presets": presets(named(RIVALS, PRETRAINED_RIVALS)),
        "evaluate": keys(EvaluationSettings()),
        "serve": keys(ServeSettings()),
        "ray-serve": keys(
            DeploymentSettings(model="NAME"),
            {*ServeSettings.model_fields, *ModelSettings.model_fields},
        ),
        "scalars": " ".join(f"`{name}`" for name in SCALARS) + "\n\n" + features(own_scalars),
        "named": features(STATE | PACE),
        "live": features(SPEECH),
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
