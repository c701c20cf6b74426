"""Raw text to a prepared corpus, in two streamed passes."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
from pydantic import Field

from simultrans.data import units
from simultrans.data.corpus import Corpus
from simultrans.data.identify import warn_of_wrong_language
from simultrans.data.readers import ReadOptions, Row, read_rows
from simultrans.data.text import open_bytes
from simultrans.data.tokenizers import Tokenizer, TokenizerKind, train_tokenizer
from simultrans.data.units import MAX_SENTENCE_UNITS, Unit
from simultrans.errors import UserError
from simultrans.files import atomic, sha256, write_versioned
from simultrans.runs import differences, sole_writer

SPLITS = ("train", "valid", "test")
_ROWS_PER_GROUP = 4096
_COUNTED_WORDS = 400_000
_EXAMPLE_LINES = 10
# One sentence in this many may be held out for each split that the user did not give.
_HOLDOUT_ONE_IN = 20


class PrepareSettings(ReadOptions):
    tokenizer: TokenizerKind = Field(
        "sentencepiece", description="Subwords, or the thesis's whole words"
    )
    vocabulary: int = Field(
        8000, ge=8, le=1_000_000, description="The most pieces of each language"
    )
    lowercase: tuple[str, ...] = Field(
        (), description="Languages that the model sees in lower case"
    )
    units: dict[str, Unit] = Field(
        default_factory=dict,
        description="For a language, `word` or `char`. By default it is guessed",
    )
    max_length: int = Field(
        100, ge=1, le=MAX_SENTENCE_UNITS, description="Longer training pairs are dropped"
    )
    max_ratio: float = Field(
        3.0, ge=1, description="And those more unequal than this, with one added to each length"
    )
    holdout: int = Field(
        1000, ge=1, description="The most sentences held out for a split that is not given"
    )


def prepare(
    files: Mapping[str, Sequence[Path]],
    languages: Sequence[str],
    settings: PrepareSettings,
    out: Path,
) -> Corpus:
    """Write the corpus to `out`, or return the one there if it was made from the same input."""
    for key in ("lowercase", "units"):
        if unknown := set(getattr(settings, key)) - set(languages):
            raise UserError(f"'{key}' names {min(unknown)}. Choose from: {', '.join(languages)}.")
    for path in chain.from_iterable(files.values()):
        with open_bytes(path):
            if not path.is_file():
                raise UserError(f"{path} can be read only once. Save it as a file first.")
    request = {
        "languages": list(languages),
        "config": settings.model_dump(mode="json"),
        "inputs": {split: [sha256(path) for path in files.get(split, ())] for split in SPLITS},
    }
    # Beside the folder, which appears only when it is whole.
    lock = out.resolve().with_name(f".{out.resolve().name}.lock")
    with sole_writer(lock, f"preparing {out}"):
        return _reuse_or_write(files, languages, settings, request, out)


def _reuse_or_write(
    files: Mapping[str, Sequence[Path]],
    languages: Sequence[str],
    settings: PrepareSettings,
    request: dict[str, Any],
    out: Path,
) -> Corpus:
    if (out / "corpus.json").exists():
        corpus = Corpus(out)
        if changed := list(differences({key: corpus.info[key] for key in request}, request)):
            raise UserError(
                f"{out} holds a corpus made otherwise: {'; '.join(changed)}. Choose another --out."
            )
        return corpus
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists and is not a corpus. Choose a new or empty --out.")

    with atomic(out.resolve()) as folder:
        folder.mkdir()
        report = _Preparation(files, languages, settings).write(folder)
        content = [*sorted(folder.glob("tokenizer.*")), *sorted(folder.glob("*.parquet"))]
        fields = {**request, **report, "fingerprint": sha256(*content)}
        write_versioned(folder / "corpus.json", "corpus", fields)
    return Corpus(out)


class _Preparation:
    def __init__(
        self,
        files: Mapping[str, Sequence[Path]],
        languages: Sequence[str],
        settings: PrepareSettings,
    ) -> None:
        self.files = files
        self.languages = languages
        self.settings = settings
        self.dropped: dict[str, dict[str, Any]] = {}
        complete = (row.texts for row in self._rows("train") if row.texts and all(row.texts))
        sample = list(islice(complete, 1000))
        warn_of_wrong_language(files["train"][0], list(zip(*sample, strict=True)), languages)
        self.units = [
            settings.units.get(language) or units.guess_unit(language, [row[i] for row in sample])
            for i, language in enumerate(languages)
        ]
        # A character is a shorter unit than a word, and the ratio filter must allow for that.
        self.scales = [
            sum(len(units.split(row[i], unit)) for row in sample) if len(set(self.units)) > 1 else 1
            for i, unit in enumerate(self.units)
        ]

    def _rows(self, split: str) -> Iterator[Row]:
        return read_rows(self.files[split], self.languages, self.settings)

    def write(self, folder: Path) -> dict[str, Any]:
        held = {
            split: [row.texts for row in self._rows(split) if self._keeps(split, row)]
            for split in SPLITS[1:]
            if self.files.get(split)
        }
        text = folder / "text.arrow"
        word_counts = self._first_pass(held, text)
        tokenizers = [
            train_tokenizer(
                self.settings.tokenizer,
                language,
                unit,
                language in self.settings.lowercase,
                self.settings.vocabulary,
                counts,
            )
            for language, unit, counts in zip(self.languages, self.units, word_counts, strict=True)
        ]
        with pyarrow.OSFile(str(text)) as file:
            batches = pyarrow.ipc.open_stream(file)
            train = (row for batch in batches for row in batch[0].to_pylist())
            sizes = {"train": _write_split(folder / "train.parquet", train, tokenizers)}
        text.unlink()
        for split in SPLITS[1:]:
            sizes[split] = _write_split(folder / f"{split}.parquet", held[split], tokenizers)
        for tokenizer in tokenizers:
            tokenizer.save(folder)
        return {
            "units": dict(zip(self.languages, self.units, strict=True)),
            "sentences": sizes,
            "dropped": self.dropped,
        }

    def _first_pass(self, held: dict[str, list[tuple[str, ...]]], text: Path) -> list[Counter[str]]:
        """Write the kept training text, fill the missing splits, and count words."""
        counts: list[Counter[str]] = [Counter() for _ in self.languages]
        schema = pyarrow.schema([("texts", pyarrow.list_(pyarrow.string()))])
        with pyarrow.ipc.new_stream(str(text), schema) as writer:
            for group in _groups(self._training_rows(held)):
                writer.write_batch(pyarrow.record_batch([group], schema))
                for i, unit in enumerate(self.units):
                    for texts in group:
                        counts[i].update(units.split(texts[i], unit))
                    if len(counts[i]) > _COUNTED_WORDS:
                        counts[i] = Counter(dict(counts[i].most_common(_COUNTED_WORDS // 2)))
        if not counts[0]:
            reasons = ", ".join(f"{why}: {d['count']}" for why, d in self.dropped.items())
            raise UserError(
                f"{self.files['train'][0]} has no usable sentences ({reasons or 'it is empty'}). "
                "Check the file, or relax max_length and max_ratio."
            )
        return counts

    def _training_rows(self, held: dict[str, list[tuple[str, ...]]]) -> Iterator[tuple[str, ...]]:
        missing = {i: split for i, split in enumerate(SPLITS[1:]) if split not in held}
        held.update({split: [] for split in missing.values()})
        taken = set(chain.from_iterable(held.values()))
        for row in self._rows("train"):
            if not self._keeps("train", row):
                continue
            # By hash, so that every copy of a sentence meets the same fate.
            split = missing.get(zlib.crc32(row.texts[0].encode()) % _HOLDOUT_ONE_IN)
            if row.texts in taken:
                self._drop("train", "also in valid or test", row)
            elif split and len(held[split]) < self.settings.holdout:
                held[split].append(row.texts)
                taken.add(row.texts)
            else:
                yield row.texts

    def _keeps(self, split: str, row: Row) -> bool:
        if reason := self._flaw(split, row):
            self._drop(split, reason, row)
        return not reason

    def _flaw(self, split: str, row: Row) -> str | None:
        if not row.texts:
            return "malformed"
        if not all(row.texts):
            return "one side empty" if any(row.texts) else "blank"
        sides = [units.split(t, unit) for t, unit in zip(row.texts, self.units, strict=True)]
        # Filtering what is scored would flatter the scores, so only the hard limits apply there.
        limit = self.settings.max_length if split == "train" else MAX_SENTENCE_UNITS
        if any(len(s) > limit or max(map(len, s)) > units.MAX_WORD_CHARACTERS for s in sides):
            return "too long"
        # The added unit spares short pairs such as "Thanks!" and "Vielen herzlichen Dank auch!".
        sizes = [(len(side) + 1) / scale for side, scale in zip(sides, self.scales, strict=True)]
        if split == "train" and max(sizes) > self.settings.max_ratio * min(sizes):
            return "length ratio"
        return None

    def _drop(self, split: str, reason: str, row: Row) -> None:
        entry = self.dropped.setdefault(f"{split}, {reason}", {"count": 0, "first_lines": []})
        entry["count"] += 1
        if len(entry["first_lines"]) < _EXAMPLE_LINES:
            entry["first_lines"].append(row.line)


def _groups(rows: Iterable[Sequence[str]]) -> Iterator[list[Sequence[str]]]:
    remaining = iter(rows)
    while group := list(islice(remaining, _ROWS_PER_GROUP)):
        yield group


def _write_split(path: Path, rows: Iterable[Sequence[str]], tokenizers: list[Tokenizer]) -> int:
    kinds = {"text": pyarrow.string(), "ids": pyarrow.large_list(pyarrow.int32())}
    schema = pyarrow.schema(
        [(f"{t.language}_{name}", kind) for t in tokenizers for name, kind in kinds.items()]
    )
    size = 0
    with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for group in _groups(rows):
            columns: list[Any] = []
            for i, tokenizer in enumerate(tokenizers):
                texts = [row[i] for row in group]
                columns += [texts, [tokenizer.encode(text) for text in texts]]
            writer.write_batch(pyarrow.record_batch(columns, schema))
            size += len(group)
    return size
