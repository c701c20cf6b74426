"""What a server allows."""

from pydantic import Field

from simultrans.config import Settings


class ServeSettings(Settings):
    max_rooms: int = Field(32, ge=1, le=1000, description="Rooms that are open at once")
    max_listeners: int = Field(2000, ge=1, le=100_000, description="Listeners, over all rooms")
    max_message_bytes: int = Field(
        65_536, ge=1024, le=1 << 24, description="A WebSocket message, of text or of audio"
    )
    max_messages_per_second: float = Field(
        200, gt=0, description="From one speaker, who may send five seconds' worth at once"
    )
    max_glossary_bytes: int = Field(1 << 20, ge=1, le=1 << 26, description="An uploaded glossary")
    origins: tuple[str, ...] = Field(
        (), description="Other sites whose pages may connect, as in `https://example.org`"
    )
    silence: float = Field(2.0, ge=0, description="Seconds of silence that end a sentence")
    cache_mb: float = Field(192, gt=0, description="The caches of each pair's translator")
