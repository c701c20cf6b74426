"""Frozen, typed settings, built from YAML and KEY=VALUE overrides."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from simultrans.errors import UserError, choices

MAX_SEED = 2**62


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.read_bytes())
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Check the path.") from None
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict | None):
        raise UserError(f"{path} must hold 'key: value' lines.")
    return values or {}


def parse_overrides(assignments: Sequence[str]) -> dict[str, Any]:
    """Turn `a.b=1` into `{"a": {"b": 1}}`. Values are YAML."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not key or not equals:
            raise UserError(f"'{assignment}' is not a setting. Write KEY=VALUE, as in seed=1.")
        try:
            value = yaml.safe_load(text)
        except yaml.YAMLError:
            raise UserError(f"The value of '{key}' is not valid YAML: {text}") from None
        for part in reversed(key.split(".")):
            value = {part: value}
        values = merge(values, value)
    return values


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge nested mappings; later layers win."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = merge(merged[key], value) if nested else value
    return merged


def build(cls: type[S], values: Mapping[str, Any], prefix: str = "") -> S:
    """Validate `values`, or raise a UserError that names the first bad key."""
    try:
        return cls.model_validate(values)
    except ValidationError as failure:
        # A misspelt key also leaves the right one missing; the misspelling is the cause.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        path = [str(part) for part in error["loc"]]
        key = prefix + ".".join(path)
        if error["type"] == "extra_forbidden":
            remedy = choices(path[-1], _keys_under(cls, path[:-1]))
            raise UserError(f"Unknown config key '{key}'. {remedy}") from None
        if error["type"] == "missing":
            raise UserError(f"The config key '{key}' is required. Add it.") from None
        reason = error["msg"].removeprefix("Value error, ")
        if isinstance(error["input"], Mapping):
            raise UserError(f"Bad config{f' under {key!r}' if key else ''}: {reason}") from None
        raise UserError(f"Bad value {error['input']!r} for '{key}': {reason}.") from None


def _keys_under(cls: type[BaseModel], path: list[str]) -> list[str]:
    for part in path:
        if part in cls.model_fields:
            kind = cls.model_fields[part].annotation
            for option in (kind, *get_args(kind)):
                if isinstance(option, type) and issubclass(option, BaseModel):
                    cls = option
    return list(cls.model_fields)


def take_preset(
    values: Mapping[str, Any], presets: Mapping[str, Mapping[str, Any]], default: str = "default"
) -> dict[str, Any]:
    """Replace the key `preset` with that preset's values, which the other keys override."""
    rest = dict(values)
    name = str(rest.pop("preset", default))
    if name not in presets:
        raise UserError(f"Unknown preset '{name}'. {choices(name, presets)}")
    return merge(presets[name], rest)
