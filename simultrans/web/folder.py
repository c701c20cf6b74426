"""The folder in which a server keeps its rooms."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from simultrans.runs import InUse, sole_writer
from simultrans.web.journal import Journal


@contextmanager
def hold(folder: Path) -> Iterator[None]:
    folder.mkdir(0o700, parents=True, exist_ok=True)  # Talks are for their own audience alone.
    with sole_writer(folder / ".locks" / "serve", f"serving from {folder}"):
        yield


@contextmanager
def default_folder(sources: Sequence[str], targets: Sequence[str]) -> Iterator[Path]:
    """Hold the first of `talks`, `talks-2` and so on that a server of these languages can use."""
    for number in count(1):
        folder = Path("talks" if number == 1 else f"talks-{number}")
        with ExitStack() as stack:
            try:
                stack.enter_context(hold(folder))
            except (InUse, FileExistsError):
                continue
            paths = [path for path in folder.glob("open/*.jsonl") if path.stat().st_size]
            if all(_has_languages(path, sources, targets) for path in paths):
                yield folder
                return


def _has_languages(journal: Path, sources: Sequence[str], targets: Sequence[str]) -> bool:
    header, _ = Journal(journal).read(to_append=False)
    spoken = header.get("sources", [header["source"]])
    return spoken == list(sources) and set(header["targets"]) == set(targets)
