"""`serve --config`: a YAML file with the flags of `serve`, its limits, and its rooms."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from simultrans.config import Settings, build, read_yaml
from simultrans.errors import UserError
from simultrans.nmt.interface import RunPrecision
from simultrans.web.settings import ModelSettings, ServeSettings

_FILES = ("glossary", "context", "tls_cert", "tls_key", "out")

Several = Annotated[tuple[str, ...], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]


class RoomSettings(Settings):
    name: str = Field(min_length=1, max_length=200, coerce_numbers_to_str=True)
    glossary: Path | None = None


NamedRoom = Annotated[
    RoomSettings, BeforeValidator(lambda x: x if isinstance(x, dict) else {"name": x})
]


class EventSettings(ModelSettings, ServeSettings):
    model: Several = ()
    pair: Several = ()
    prompt: Several = ()
    language: Several = ()
    precision: RunPrecision = "auto"
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    url: str | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    out: Path | None = None
    no_store: bool = False
    rooms: int = Field(1, ge=0)  # With no names.
    named_rooms: tuple[NamedRoom, ...] = ()


def event_settings(config: Path | None, given: Mapping[str, Any]) -> EventSettings:
    """What is `given` overrules the file. A file's paths start at its own folder."""
    values = read_yaml(config) if config else {}
    if isinstance(rooms := values.get("rooms"), list):
        values |= {"rooms": 0, "named_rooms": rooms}
    for fields in (values, *rooms) if isinstance(rooms, list) else (values,):
        for key in _FILES if isinstance(fields, dict) else ():
            if config and isinstance(fields.get(key), str) and "://" not in fields[key]:
                fields[key] = config.parent / fields[key]
    settings = build(EventSettings, {**values, **given})
    if "out" in given and given.get("no_store"):
        raise UserError("--no-store keeps nothing, and --out names where to keep it. Give one.")
    if len({room.name for room in settings.named_rooms}) < len(settings.named_rooms):
        raise UserError(f"Two rooms in {config} have the same name. Rename one.")
    if max(settings.rooms, len(settings.named_rooms)) > settings.max_rooms:
        raise UserError(f"--rooms is above max_rooms={settings.max_rooms}. Raise that too.")
    if not (settings.model or settings.asr):
        raise UserError("Give --model to translate, --asr to caption speech, or both.")
    return settings
