"""The settings of `anticipate`."""

from pydantic import Field

from simultrans.config import MAX_SEED, Settings


class EndingSettings(Settings):
    sentences: int = Field(3000, ge=1, description="The first so many are used")
    steps: int = Field(300, ge=1, description="Updates")
    batch_size: int = Field(24, ge=1, le=4096, description="Prefixes in an update")
    vectors: int = Field(4, ge=1, le=64, description="They take the place of the end token")
    rank: int = Field(
        16, ge=0, le=512, description="Of an adapter in each encoder layer of T5 or Marian, or 0"
    )
    seed: int = Field(0, ge=0, le=MAX_SEED, description="For the prefixes and the first weights")
    servers: int | None = Field(
        None, ge=1, le=1024, description="NMT servers that label. By default as many as fit"
    )
