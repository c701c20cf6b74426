"""Monolingual text for the two languages of a parallel corpus."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from simultrans.data.corpus import Corpus
from simultrans.data.identify import warn_of_wrong_language
from simultrans.data.readers import ReadOptions, read_rows
from simultrans.data.text import read_lines
from simultrans.errors import UserError
from simultrans.files import atomic
from simultrans.progress import say
from simultrans.runs import sole_writer

_SAMPLE = 200


def divide(
    files: Sequence[Path], languages: Sequence[str], options: ReadOptions, pairs: int, out: Path
) -> None:
    """Write `pairs` evenly spaced rows as `parallel.LANG`. Each other row gives one side alone to
    `rest.LANG`, so that no translation leaks."""
    total = sum(bool(row.texts) and all(row.texts) for row in read_rows(files, languages, options))
    if pairs > total:
        raise UserError(f"parallel_pairs is {pairs:,}, but {files[0]} has {total:,}. Lower it.")
    rows = (row.texts for row in read_rows(files, languages, options))
    alone = sole_writer(out.with_name(f".{out.name}.lock"), f"writing {out}")
    with alone, atomic(out) as folder, ExitStack() as stack:
        folder.mkdir()
        parallel, rest = (
            [
                stack.enter_context((folder / f"{kind}.{x}").open("w", encoding="utf-8"))
                for x in languages
            ]
            for kind in ("parallel", "rest")
        )
        for i, texts in enumerate(texts for texts in rows if texts and all(texts)):
            taken = i * pairs // total
            if (i + 1) * pairs // total > taken:
                for file, text in zip(parallel, texts, strict=True):
                    print(text, file=file)
            else:
                side = (i - taken) % 2
                print(texts[side], file=rest[side])


def read_monolingual(
    paths: Sequence[Path],
    languages: Sequence[str],
    held: Corpus | Mapping[str, Sequence[str]],
    limit: int,
    encoding: str = "utf-8",
) -> dict[str, tuple[str, ...]]:
    """From a text file or a prepared corpus for each language, less the sentences that are `held`
    out: by language, or as a corpus's validation and test sets."""
    texts = _read(paths, languages, limit, encoding)
    if isinstance(held, Corpus):
        _check_order(texts, held)
        held = {x: held.texts("valid", x) + held.texts("test", x) for x in languages}
    else:
        for x, (path, lines) in texts.items():
            warn_of_wrong_language(path, [lines], [x, *(y for y in languages if y != x)])
    return {x: _without_overlap(*texts[x], held[x]) for x in languages}


def _read(
    paths: Sequence[Path], languages: Sequence[str], limit: int, encoding: str
) -> dict[str, tuple[Path, list[str]]]:
    if len(paths) != 2:
        raise UserError(f"Give --monolingual twice: for {languages[0]}, then for {languages[1]}.")
    texts = {}
    for path, language in zip(paths, languages, strict=True):
        if path.is_dir():
            corpus = Corpus(path)
            if len(corpus.languages) != 1:
                raise UserError(f"{path} is parallel. Prepare monolingual text with --language.")
            (language,) = corpus.languages
            texts[language] = path, corpus.texts("train", language, limit)
        else:
            texts[language] = path, list(islice(read_lines(path, encoding), limit))
        if not any(texts[language][1]):
            raise UserError(f"{path} holds no sentences. Put one on each line.")
    if set(texts) != set(languages):
        raise UserError(
            f"The monolingual text is in {' and '.join(texts)}. Give {' and '.join(languages)}."
        )
    return texts


def _check_order(texts: Mapping[str, tuple[Path, list[str]]], corpus: Corpus) -> None:
    """A vocabulary spells its own language in the fewest tokens."""
    first, second = texts
    tokenizers = corpus.tokenizer(first), corpus.tokenizer(second)
    for own, other in (tokenizers, tokenizers[::-1]):
        sample = " ".join(islice(filter(None, texts[own.language][1]), _SAMPLE))
        if len(own.encode(sample)) <= len(other.encode(sample)):
            return
    raise UserError(
        f"{texts[first][0]} reads like {second}, and {texts[second][0]} like {first}. "
        f"Give the {first} text first."
    )


def _without_overlap(path: Path, lines: Sequence[str], held: Sequence[str]) -> tuple[str, ...]:
    """Training on a held-out sentence would flatter its score. Case and spacing are ignored."""

    def key(text: str) -> str:
        return "".join(text.casefold().split())

    taken = set(map(key, held))
    shared = [number for number, line in enumerate(lines, 1) if key(line) in taken]
    kept = tuple(line for line in lines if line and key(line) not in taken)
    if not kept:
        raise UserError(f"Every sentence of {path} is in the validation or test set. Give others.")
    if shared:
        numbers = ", ".join(map(str, shared[:10])) + ("..." if len(shared) > 10 else "")
        say(
            f"Warning: {path} overlaps the validation or test set. "
            f"Left out {len(shared):,}: line {numbers}"
        )
    return kept
