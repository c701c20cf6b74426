"""The corpora known by name."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from simultrans.data.checksums import CHECKSUMS
from simultrans.data.downloads import cache_folder, download, extract
from simultrans.data.languages import language_code
from simultrans.errors import UserError, choices
from simultrans.files import sha256

_GITHUB = "https://raw.githubusercontent.com"
_MULTI30K = f"{_GITHUB}/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
_TANAKA = f"{_GITHUB}/odashi/small_parallel_enja/312408a11c5fbcbc09443bebb18121f7efdcd61e"
_STATMT = "https://www.statmt.org"
_KFTT = "https://www.phontron.com/kftt/download"


class CorpusFile(NamedTuple):
    home: str
    folder: str  # Under the cache, under --data-dir and under a mirror.
    file: str
    member: str | None = None  # If the file is an archive.


def _multi30k(split: str, language: str, foreign: str) -> CorpusFile:
    name = {"train": "train", "valid": "val", "test": "test_2016_flickr"}[split]
    return CorpusFile(_MULTI30K, "multi30k", f"{name}.{language}.gz")


def _tanaka(split: str, language: str, foreign: str) -> CorpusFile:
    return CorpusFile(_TANAKA, "tanaka", f"{'dev' if split == 'valid' else split}.{language}")


def _europarl(split: str, language: str, foreign: str) -> CorpusFile:
    """The thesis validates on newstest2014 and tests on newstest2011."""
    if split == "train":
        member = f"europarl-v7.{foreign}-en.{language}"
        return CorpusFile(f"{_STATMT}/europarl/v7", "europarl", f"{foreign}-en.tgz", member)
    if split == "valid":
        role = "src" if language == "en" else "ref"
        member = f"test-full/newstest2014-{foreign}en-{role}.{language}.sgm"
        return CorpusFile(f"{_STATMT}/wmt14", "wmt14", "test-full.tgz", member)
    return CorpusFile(f"{_STATMT}/wmt14", "wmt14", "dev.tgz", f"dev/newstest2011.{language}")


def _wmt14(split: str, language: str, foreign: str) -> CorpusFile:
    """The largest of WMT14's English-French corpora, with newstest2013 and newstest2014."""
    if split == "train":
        member = f"giga-fren.release2.fixed.{language}.gz"
        return CorpusFile(f"{_STATMT}/wmt10", "wmt14", "training-giga-fren.tar", member)
    if split == "valid":
        return CorpusFile(f"{_STATMT}/wmt14", "wmt14", "dev.tgz", f"dev/newstest2013.{language}")
    return _europarl("valid", language, foreign)


def _kftt(split: str, language: str, foreign: str) -> CorpusFile:
    member = f"kftt-data-1.0/data/tok/kyoto-{'dev' if split == 'valid' else split}.{language}"
    return CorpusFile(_KFTT, "kftt", "kftt-data-1.0.tar.gz", member)


CORPORA: dict[str, tuple[Callable[[str, str, str], CorpusFile], tuple[set[str], ...]]] = {
    "multi30k": (_multi30k, ({"en", "de"}, {"en", "fr"}, {"de", "fr"})),
    "tanaka": (_tanaka, ({"ja", "en"},)),
    "europarl": (_europarl, ({"en", "de"}, {"en", "fr"})),
    "wmt14": (_wmt14, ({"en", "fr"},)),
    "kftt": (_kftt, ({"ja", "en"},)),
}


def corpus_files(
    name: str, languages: Sequence[str], data_dir: Path | None = None
) -> dict[str, list[Path]]:
    """Each split's files, one per language: from `data_dir` if given, or else downloaded."""
    if name not in CORPORA:
        raise UserError(f"Unknown corpus '{name}'. {choices(name, CORPORA)}")
    locate, pairs = CORPORA[name]
    languages = [language_code(language) for language in languages]
    pair = next((pair for pair in pairs if set(languages) <= pair), None)
    if pair is None:
        known = ", ".join("-".join(sorted(pair)) for pair in pairs)
        raise UserError(f"{name} has no {'-'.join(languages)}. Choose from: {known}.")
    foreign = min(pair - {"en"})
    return {
        split: [_obtain(locate(split, language, foreign), data_dir) for language in languages]
        for split in ("train", "valid", "test")
    }


def monolingual_files(
    name: str | None, languages: Sequence[str], data_dir: Path | None
) -> list[Path]:
    """The monolingual text that goes with a named corpus, if any does."""
    home = f"{_STATMT}/wmt14/training-monolingual-news-crawl"
    sources = (CorpusFile(home, "wmt14", f"news.2012.{x}.shuffled.gz") for x in languages)
    return [_obtain(source, data_dir) for source in sources] if name == "wmt14" else []


def _obtain(source: CorpusFile, data_dir: Path | None) -> Path:
    relative = f"{source.folder}/{source.file}"
    checksum = CHECKSUMS.get(relative)
    if data_dir is None:
        mirror = os.environ.get("SIMULTRANS_MIRROR")
        url = f"{mirror.rstrip('/')}/{relative}" if mirror else f"{source.home}/{source.file}"
        path = download(url, cache_folder() / relative, checksum)
    else:
        path = data_dir / relative
        if not path.is_file():
            raise UserError(f"{path} does not exist. Put it there, or drop --data-dir to download.")
        if checksum and sha256(path) != checksum:
            raise UserError(
                f"{path} differs from the published file. Replace it, or name it as your own text "
                "with --train."
            )
    if source.member is None:
        return path
    stat = path.stat()  # Another archive of the same name must not be served these files.
    unpacked = cache_folder() / "unpacked" / f"{source.file}-{stat.st_size}-{stat.st_mtime_ns}"
    return extract(path, source.member, unpacked / Path(source.member).name)
