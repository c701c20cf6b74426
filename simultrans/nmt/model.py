"""A translation model: a network, and how text maps to its tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from simultrans.data import units
from simultrans.data.tokenizers import BOS, EOS, WORD_START, Tokenizer
from simultrans.data.units import Unit

if TYPE_CHECKING:  # Scoring a log needs ModelInfo, and should not wait for torch.
    from simultrans.models.base import Seq2Seq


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


@dataclass(frozen=True)
class Vocabulary:
    encode_word: Callable[[str], Sequence[int]]  # A source word to its tokens.
    decode_word: Callable[[Sequence[int]], str]  # Target tokens to text without whitespace.
    pieces: Sequence[str]  # The target tokens' spellings.
    unwritable: Sequence[int]
    start: int
    end: int
    source_end: int
    prompt: tuple[int, ...] = ()
    encode_target: Callable[[str], list[int]] | None = None  # Only models that we can train.

    def starts_word(self, token: int) -> bool:
        return token < len(self.pieces) and self.pieces[token].startswith(WORD_START)


@dataclass(frozen=True)
class TranslationModel:
    network: "Seq2Seq"
    vocabulary: Vocabulary
    info: ModelInfo
    # A model that has only ever seen whole sentences is given each prefix as one.
    closes_prefixes: bool = False

    def encode(self, sentence: str) -> list[int]:
        """The tokens of a whole source sentence."""
        vocabulary, words = self.vocabulary, units.split(sentence, self.info.source_unit)
        tokens = (token for word in words for token in vocabulary.encode_word(word))
        return [*vocabulary.prompt, *tokens, vocabulary.source_end]

    def encode_target(self, sentence: str) -> list[int]:
        assert self.vocabulary.encode_target is not None
        return self.vocabulary.encode_target(sentence)

    def decode(self, tokens: Sequence[int]) -> str:
        words: list[list[int]] = []
        for token in tokens:
            if not words or self.vocabulary.starts_word(token):
                words.append([])
            words[-1].append(token)
        spelt = filter(None, map(self.vocabulary.decode_word, words))
        return units.join(spelt, self.info.target_unit)


def native_model(
    network: "Seq2Seq", source: Tokenizer, target: Tokenizer, name: str = "", fingerprint: str = ""
) -> TranslationModel:
    """Join one of our own networks with its two tokenisers."""
    spelling = (source.encode_word, target.decode_word, target.pieces, target.unwritable())
    vocabulary = Vocabulary(*spelling, BOS, EOS, EOS, encode_target=target.encode)
    pair = f"{source.language}-{target.language}"
    sizes = (network.dim, network.target_embedding.embedding_dim)
    info = ModelInfo(name, pair, fingerprint, source.unit, target.unit, *sizes)
    return TranslationModel(network, vocabulary, info)
