"""The speed of dual learning, beside another release's."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.measure import Measurement, run_probe
from simultrans.data.corpus import Corpus
from simultrans.progress import say


def dual(
    models: Sequence[Path],
    lms: Sequence[Path],
    corpus: Path,
    languages: Sequence[str],
    steps: int,
    baseline: Path | None,
) -> Iterator[Measurement]:
    """Each release plays with its own defaults. The corpus's two sides stand in for monolingual
    text, which costs the same but teaches nothing new."""
    releases = {"ours": None} | ({"baseline": baseline} if baseline else {})
    speeds = {}
    with tempfile.TemporaryDirectory() as scratch:
        texts = [Path(scratch, f"text.{language}") for language in languages]
        for path, language in zip(texts, languages, strict=True):
            path.write_text("\n".join(Corpus(corpus).texts("train", language, steps)), "utf-8")
        for name, checkout in releases.items():
            say(f"Dual learning: {name}.")
            found = run_probe(
                checkout,
                kind="dual",
                models=[str(path.resolve()) for path in models],
                corpus=str(corpus.resolve()),
                monolingual=list(map(str, texts)),
                lms=[str(path.resolve()) for path in lms],
                steps=steps,
            )
            speeds[name] = found["sentences"] / found["seconds"]
            label = f"dual learning, {name}"
            yield Measurement(label, speeds[name], "sentences/CPU s")
            yield Measurement(f"{label}: played", found["sentences"], "sentences")
    if baseline:
        ratio = speeds["ours"] / speeds["baseline"]
        yield Measurement("dual learning's speed over the baseline's", ratio, "ratio")
