"""A translation model: a network, its codec, and the decoder that runs it step by step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from simultrans.data.languages import language_code, parse_pair
from simultrans.data.units import Unit
from simultrans.nmt.codec import Codec

if TYPE_CHECKING:  # Scoring a log needs ModelInfo, and should not wait for torch.
    from simultrans.models.ending import Ending
    from simultrans.nmt.decoder import Decoder

# The endings that need no training. A learnt one is known by its digest.
CLOSED = "closed"  # An open source is given as if it were a whole sentence.
UNTRAINED = "untrained"  # It has no end token, or a chat model is told that it may go on.
EndingSetting = Literal["model", "untrained", "closed"]  # The first is the translator's own.


@dataclass(frozen=True)
class ModelInfo:
    """What envs and policies need to know of a translator, without holding it."""

    name: str
    pair: str
    fingerprint: str
    source_unit: Unit
    target_unit: Unit
    dim: int
    embedding_dim: int
    prompt: str | None = None  # The user's own.
    tuned_from: str | None = None  # The fingerprint of the model that it was tuned from here.
    takes_background: bool = False  # Whether a request's `background` reaches it.
    # Of "attention", "vectors", "probabilities", and the "continuation" of what is written.
    lacks: tuple[str, ...] = ()
    ending: str = CLOSED  # What follows an open source, unless a request names another.

    @property
    def languages(self) -> tuple[str, str]:
        """Their plain codes."""
        source, target = map(language_code, parse_pair(self.pair))
        return source, target

    def with_ending(self, setting: EndingSetting) -> "ModelInfo":
        return self if setting == "model" else replace(self, ending=setting)

    @property
    def origin(self) -> dict[str, str]:
        """How a model that is tuned from this one names it."""
        return {"name": self.name, "fingerprint": self.fingerprint}


@dataclass(frozen=True)
class TranslationModel:
    network: Any  # A torch module: one of our own Seq2Seq, or one of transformers'.
    codec: Codec
    info: ModelInfo
    new_decoder: "Callable[[Any, int], Decoder]"  # Given the network, and the bytes it may cache.
    precision: str = "float32"
    pretrained: bool = False
    int8_is_safe: bool = False  # Eight bits cost such a model next to no quality.
    float16_is_safe: bool = True
    ending: "Ending | None" = None  # If it has a learnt one.

    def encode(self, sentence: str) -> list[int]:
        return list(self.codec.sentence(sentence))
