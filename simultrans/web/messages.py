"""What a speaker's socket may send. docs/serve.md describes it."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from simultrans.errors import UserError
from simultrans.policies.learned import MAX_WANTED_LAG


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


class Hello(_Message):
    type: Literal["hello"]
    key: str
    sender: str = Field("", max_length=64)  # A name that it keeps from connection to connection.
    first: int = Field(1, ge=1, le=1 << 53)  # The number of its next message.


class Text(_Message):
    type: Literal["text"]
    text: str
    end: bool = False
    final: bool | None = None


class Audio(_Message):
    type: Literal["audio"]
    rate: int = Field(ge=8000, le=192_000)


class Lag(_Message):
    type: Literal["lag"]
    words: float = Field(ge=1, le=MAX_WANTED_LAG)


class Stop(_Message):
    type: Literal["pause", "end"]


Spoken = Hello | Text | Audio | Lag | Stop
_SPOKEN: TypeAdapter[Spoken] = TypeAdapter(Annotated[Spoken, Field(discriminator="type")])


def parse(data: str) -> Spoken:
    try:
        return _SPOKEN.validate_json(data)
    except ValidationError as failure:
        error = failure.errors()[0]
        where = "".join(f"{str(part)[:40]}: " for part in error["loc"])
        raise UserError(f"Bad message. {where}{error['msg'][:200]}.") from None
