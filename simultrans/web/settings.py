"""What a server allows, and how it is deployed on Ray Serve."""

from pathlib import Path

from pydantic import Field

from simultrans.config import Settings
from simultrans.nmt.interface import RunPrecision
from simultrans.web.directions import Direction, directions


class ServeSettings(Settings):
    max_rooms: int = Field(32, ge=1, le=1000, description="Rooms that are open at once")
    max_listeners: int = Field(2000, ge=1, le=100_000, description="Listeners, over all rooms")
    max_message_bytes: int = Field(
        65_536, ge=1024, le=1 << 24, description="A WebSocket message, of text or of audio"
    )
    max_messages_per_second: float = Field(
        200,
        gt=0,
        description="From one speaker, who may send five seconds' worth at once. Audio in blocks "
        "of 10 ms or more is not counted",
    )
    max_backlog_words: int = Field(
        100_000, ge=1, description="Words that a room has accepted and not yet translated"
    )
    max_backlog_seconds: int = Field(
        1800, ge=1, description="Audio that a room has accepted and not yet recognised"
    )
    max_glossary_bytes: int = Field(1 << 20, ge=1, le=1 << 26, description="An uploaded glossary")
    origins: tuple[str, ...] = Field(
        (), description="Other sites whose pages may connect, as in `https://example.org`"
    )
    silence: float = Field(2.0, ge=0, description="Seconds of silence that end a sentence")
    cache_mb: float = Field(192, gt=0, description="The caches of each pair's translator")


class ModelSettings(Settings):
    """What `serve` takes as flags."""

    policy: str | None = Field(None, description="As `--policy`")
    trust_code: bool = Field(False, description="As `--trust-code`")
    encoding: str = Field("utf-8", description="As `--encoding`")
    verbatim: bool = Field(False, description="As `--verbatim`")
    glossary: Path | None = Field(None, description="As `--glossary`")
    asr: str | None = Field(None, description="As `--asr`. It runs in the replica with the rooms")
    context: Path | None = Field(None, description="As `--context`")
    full_window: bool = Field(False, description="As `--full-window`")


class DeploymentSettings(ModelSettings, ServeSettings):
    model: str = Field(description="A Hugging Face name, or a folder that every node has")
    pair: str = Field("", description="Pairs, with commas between")
    prompt: str | None = Field(None, description="For a single pair")
    precision: RunPrecision = Field("auto", description="As `--precision`")
    out: Path | None = Field(None, description="As `--out`: a folder that every node has")
    url: str | None = Field(None, description="As `--url`")
    replicas: int = Field(1, ge=1, le=1000, description="Translator replicas")
    replica_cpus: float = Field(1, ge=0, description="CPUs, and threads, of each")
    replica_gpus: float = Field(0, ge=0, le=1, description="Its share of a GPU")
    room_gpus: float = Field(0, ge=0, le=1, description="The recogniser's share of a GPU")

    @property
    def directions(self) -> list[Direction]:
        pairs = self.pair.split(",") if self.pair else []
        return directions([self.model], pairs, [self.prompt] if self.prompt else [])
