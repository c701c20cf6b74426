"""Rebuilding the policy that ships: python -m simultrans.trainers.policy.shipped TEXTS WORK

TEXTS holds news.en.gz, podcasts.en.gz and addresses.en.gz. WORK keeps the labelled states, so a
rerun goes on where it stopped.
"""

from itertools import chain, zip_longest
from pathlib import Path

import safetensors.numpy

from simultrans.data.text import read_lines
from simultrans.files import atomic
from simultrans.nmt.loading import load_translator
from simultrans.progress import say
from simultrans.trainers.policy.grid import Grid, label

# Each translator, its pair, and how many sentences it labels.
TEACHERS = (
    ("google-t5/t5-small", "en-de", 960),
    ("google-t5/t5-small", "en-fr", 240),
    ("google/flan-t5-small", "en-de", 120),
)
_SHORTEST, _LONGEST = 6, 36
_SHARD, _BATCH = 60, 10


def sentences(folder: Path) -> list[list[str]]:
    """Half news and half speech, in turn."""
    news, podcasts, addresses = (
        [
            w
            for w in map(str.split, read_lines(folder / f"{name}.en.gz"))
            if _SHORTEST <= len(w) <= _LONGEST
        ]
        for name in ("news", "podcasts", "addresses")
    )
    return list(filter(None, chain(*zip_longest(news[::2], podcasts, news[1::2], addresses))))


def labelled(sources: list[list[str]], work: Path) -> list[Grid]:
    grids, start = [], 0
    for model, pair, count in TEACHERS:
        translator = None
        for first in range(start, start + count, _SHARD):
            path = work / f"{first:05d}-{Path(model).name}-{pair}.safetensors"
            if not path.exists():
                translator = translator or load_translator(model, pair, 1024, precision="auto")
                starts = range(first, first + _SHARD, _BATCH)
                grid = Grid.join([label(translator, sources[i : i + _BATCH]) for i in starts])
                with atomic(path) as scratch:
                    safetensors.numpy.save_file(grid._asdict(), scratch)
                say(f"Labelled {first + _SHARD:,} sentences.")
            grids.append(Grid(**safetensors.numpy.load_file(path)))
        start += count
    return grids
