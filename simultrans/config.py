"""Frozen, typed settings, built from YAML and KEY=VALUE overrides."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from simultrans.errors import UserError, choices

MAX_SEED = 2**62
MAX_BEAM = 128
MAX_TEMPERATURE = 100
MAX_YAML_BYTES = 2_000_000
MAX_YAML_VALUES = 200_000


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


class _Loader(yaml.SafeLoader):
    """It refuses a key given twice, and aliases that multiply into more than anyone wrote."""

    def construct_document(self, node: yaml.Node) -> Any:
        pending = [node]
        count = 0
        while pending:
            current = pending.pop()
            if isinstance(current, yaml.MappingNode):
                self._check_keys(current)
                children = [part for pair in current.value for part in pair]
            else:
                children = current.value if isinstance(current, yaml.SequenceNode) else []
            if (count := count + len(children)) > MAX_YAML_VALUES:
                raise yaml.YAMLError(
                    f"with aliases spelt out, it has over {MAX_YAML_VALUES:,} values"
                )
            pending += children
        return super().construct_document(node)

    @staticmethod
    def _check_keys(mapping: yaml.MappingNode) -> None:
        lines: dict[str, int] = {}
        for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
            line = key.start_mark.line + 1
            if key.value in lines and key.value != "<<":
                where = f"on lines {lines[key.value]} and {line}"
                raise yaml.YAMLError(
                    f"the key '{key.value[:60]}' is given twice, {where}. Keep one"
                )
            lines[key.value] = line


def parse_yaml(text: str | bytes, name: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except RecursionError:
        reason = "it is nested too deeply"
    except Exception as error:  # A value such as 2026-13-01 fails with an error of Python's own.
        reason = " ".join(str(error).split())[:400]
    raise UserError(f"{name} is not valid YAML: {reason}.")


def load_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_YAML_BYTES + 1)
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Check the path.") from None
    if len(content) > MAX_YAML_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_YAML_BYTES:,} bytes. Check the path.")
    return parse_yaml(content, str(path))


def read_yaml(path: Path) -> dict[str, Any]:
    values = load_yaml(path)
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
        value = parse_yaml(text, f"The value of '{key}'")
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
        raise UserError(f"Bad value {repr(error['input'])[:200]} for '{key}': {reason}.") from None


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
