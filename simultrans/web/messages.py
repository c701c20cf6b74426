"""What a speaker's socket, and a request's body, may hold. docs/api.md describes it."""

from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, field_validator

from simultrans.errors import UserError
from simultrans.live.text.context import MAX_CONTEXT_CHARACTERS
from simultrans.policies.learned import MAX_WANTED_LAG
from simultrans.printing import printable

T = TypeVar("T")


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


class Hello(Message):
    type: Literal["hello"]
    key: str
    sender: str = Field("", max_length=64)  # A name that it keeps from connection to connection.
    first: int = Field(1, ge=1, le=1 << 53)  # The number of its next message.
    numbered: bool = False  # Then each block of audio starts with its own number.
    heartbeat: bool = False  # Then it answers each status, and is gone if it does not.
    replace: bool = True  # Whether it may cut off another sender.


class Counted(Message):
    number: int | None = Field(None, ge=1, le=1 << 53)


class Envelope(Counted):
    """What is read of a message before the rest, which may be refused."""

    model_config = ConfigDict(extra="ignore")
    type: str = ""


class Text(Counted):
    type: Literal["text"]
    text: str
    end: bool = False
    final: bool | None = None


class Audio(Counted):
    type: Literal["audio"]
    rate: int = Field(ge=8000, le=192_000)
    resume: bool = False


class Lag(Counted):
    type: Literal["lag"]
    words: float = Field(ge=1, le=MAX_WANTED_LAG)


class About(Message):
    title: str | None = Field(None, max_length=300)
    context: str | None = Field(None, max_length=MAX_CONTEXT_CHARACTERS)

    @field_validator("title", "context")
    @classmethod
    def _as_text(cls, text: str | None) -> str | None:
        return text and "\n".join(filter(None, map(printable, text.splitlines())))

    def as_item(self) -> str:
        return self.model_dump_json(include={"title", "context"})


class NextTalk(About, Counted):
    type: Literal["talk"]


class Language(Counted):
    type: Literal["language"]
    code: str | None = Field(max_length=40)  # None to have it recognised.


class Stop(Counted):
    type: Literal["pause", "end_talk", "end"]


Spoken = Hello | Text | Audio | Lag | Language | NextTalk | Stop
_SPOKEN: TypeAdapter[Spoken] = TypeAdapter(Annotated[Spoken, Field(discriminator="type")])


def parse(data: str) -> Spoken:
    return parse_as(_SPOKEN, data)


def parse_as(kind: type[T] | TypeAdapter[T], data: str | bytes) -> T:
    try:
        return (kind if isinstance(kind, TypeAdapter) else TypeAdapter(kind)).validate_json(data)
    except ValidationError as failure:
        error = failure.errors()[0]
        where = "".join(f"{str(part)[:40]}: " for part in error["loc"])
        raise UserError(f"Bad message. {where}{error['msg'][:200]}.") from None
