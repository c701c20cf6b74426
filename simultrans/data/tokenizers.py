"""Tokenisers that work one word at a time, so that a longer prefix never changes earlier tokens."""

import io
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal

import sentencepiece

from simultrans.data import units
from simultrans.data.units import Unit
from simultrans.errors import UserError
from simultrans.files import read_versioned, stored, write_versioned

PAD, UNK, BOS, EOS = range(4)
WORD_START = "▁"

TokenizerKind = Literal["sentencepiece", "moses"]


class Tokenizer(ABC):
    """One language's vocabulary. A word's first piece, and no other, begins with WORD_START."""

    kind: TokenizerKind
    pieces: list[str]

    def __init__(self, language: str, unit: Unit, lowercase: bool) -> None:
        self.language = language
        self.unit = unit
        self.lowercase = lowercase
        self.encode_word = lru_cache(1 << 16)(self._encode_word)

    @abstractmethod
    def _encode(self, word: str) -> Sequence[int]: ...

    @abstractmethod
    def decode_word(self, ids: Sequence[int]) -> str: ...

    @abstractmethod
    def unwritable(self) -> list[int]:
        """Tokens that a translation must never hold."""

    def _encode_word(self, word: str) -> tuple[int, ...]:
        return tuple(self._encode(_fold(word, self.lowercase)))

    def encode(self, text: str) -> list[int]:
        return [token for word in units.split(text, self.unit) for token in self.encode_word(word)]

    def decode(self, ids: Iterable[int]) -> str:
        words: list[list[int]] = []
        for token in ids:
            if not words or self.pieces[token].startswith(WORD_START):
                words.append([])
            words[-1].append(token)
        return units.join(filter(None, map(self.decode_word, words)), self.unit)

    def save(self, folder: Path) -> None:
        fields = {"kind": self.kind, "unit": self.unit, "lowercase": self.lowercase}
        path = folder / f"tokenizer.{self.language}.json"
        write_versioned(path, "tokenizer", {**fields, "pieces": self.pieces})


def _fold(word: str, lowercase: bool) -> str:
    word = word.replace(WORD_START, "_")  # In a user's text it would read as a word boundary.
    return word.lower() if lowercase else word


class SentencePieceTokenizer(Tokenizer):
    """BPE with byte fallback: every character can be read and written."""

    kind = "sentencepiece"

    def __init__(self, language: str, unit: Unit, lowercase: bool, proto: bytes) -> None:
        super().__init__(language, unit, lowercase)
        self._proto = proto
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=proto)
        self.pieces = [self._processor.id_to_piece(i) for i in range(len(self._processor))]

    def _encode(self, word: str) -> Sequence[int]:
        return self._processor.encode(word)

    def decode_word(self, ids: Sequence[int]) -> str:
        return "".join(self._processor.decode(list(ids)).split())

    def unwritable(self) -> list[int]:
        controls = [self._processor.piece_to_id(f"<0x{byte:02X}>") for byte in (*range(33), 127)]
        return [PAD, UNK, BOS, *controls]

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / f"tokenizer.{self.language}.model").write_bytes(self._proto)


class MosesTokenizer(Tokenizer):
    """The thesis's scheme: Moses tokens, the commonest kept and the rest written UNK."""

    kind = "moses"
    # Moses splits "<" from letters, so no text can produce these.
    RESERVED = ("<pad>", "<unk>", "<s>", "</s>", WORD_START + "<unk>")

    def __init__(self, language: str, unit: Unit, lowercase: bool, pieces: list[str]) -> None:
        import sacremoses

        super().__init__(language, unit, lowercase)
        self.pieces = pieces
        self._ids = {piece: i for i, piece in enumerate(pieces)}
        self._moses = sacremoses.MosesTokenizer(language)

    def split_word(self, word: str) -> list[str]:
        first, *rest = self._moses.tokenize(word, escape=False) or [word]
        return [WORD_START + first, *rest]

    def _encode(self, word: str) -> Sequence[int]:
        first, *rest = self.split_word(word)
        unknown_first = len(self.RESERVED) - 1
        return [self._ids.get(first, unknown_first), *(self._ids.get(p, UNK) for p in rest)]

    def decode_word(self, ids: Sequence[int]) -> str:
        text = "".join(self.pieces[token] for token in ids)
        return text.replace(WORD_START, "").replace("<unk>", "UNK")

    def unwritable(self) -> list[int]:
        return [PAD, BOS]


def train_tokenizer(
    kind: TokenizerKind,
    language: str,
    unit: Unit,
    lowercase: bool,
    size: int,
    word_counts: Mapping[str, int],
) -> Tokenizer:
    """Learn a vocabulary of at most `size` pieces."""
    counts: Counter[str] = Counter()
    for word, count in word_counts.items():
        counts[_fold(word, lowercase)] += count
    if kind == "moses":
        splitter = MosesTokenizer(language, unit, lowercase, [])
        tokens: Counter[str] = Counter()
        for word, count in sorted(counts.items()):
            for token in splitter.split_word(word):
                tokens[token] += count
        kept = [token for token, _ in tokens.most_common(size - len(splitter.RESERVED))]
        return MosesTokenizer(language, unit, lowercase, [*splitter.RESERVED, *kept])

    proto = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{word}\t{count}" for word, count in sorted(counts.items())),
            input_format="tsv",
            model_writer=proto,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            byte_fallback=True,
            character_coverage=0.9998,
            normalization_rule_name="identity",
            pad_id=PAD,
            unk_id=UNK,
            bos_id=BOS,
            eos_id=EOS,
            num_threads=1,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        if needed := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
            raise UserError(
                f"vocabulary={size} cannot hold the characters of the '{language}' text. "
                f"Set it above {needed[1]}."
            ) from None
        raise
    return SentencePieceTokenizer(language, unit, lowercase, proto.getvalue())


def load_tokenizer(folder: Path, language: str) -> Tokenizer:
    fields = read_versioned(folder / f"tokenizer.{language}.json", "tokenizer")
    with stored(folder / f"tokenizer.{language}.json"):
        common = (language, fields["unit"], fields["lowercase"])
        if fields["kind"] == "moses":
            return MosesTokenizer(*common, fields["pieces"])
    path = folder / f"tokenizer.{language}.model"
    with suppress(OSError, RuntimeError, ValueError):
        # An empty or shortened file can still parse, to fewer pieces.
        tokenizer = SentencePieceTokenizer(*common, path.read_bytes() or b"\0")
        if tokenizer.pieces == fields.get("pieces"):
            return tokenizer
    raise UserError(f"{path} is missing or damaged. Copy the whole folder again.")
