"""Rebuilding the policy and the segmenter that ship: python -m simultrans.recipes.auto TEXTS OUT

TEXTS holds news.en.gz, podcasts.en.gz and addresses.en.gz. The same command resumes in OUT.
"""

import sys
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from simultrans.cluster.session import ray_session
from simultrans.data.sentences import Sentences
from simultrans.data.text import read_lines
from simultrans.files import atomic
from simultrans.live.segmentation import recurrent
from simultrans.live.text.normalise import is_hesitation
from simultrans.nmt.loading import load_translator
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.specs import SHIPPED
from simultrans.process import tune_memory
from simultrans.runs import RunPaths
from simultrans.trainers.policy import dense
from simultrans.trainers.policy.grid import Grid
from simultrans.trainers.policy.settings import policy_settings
from simultrans.trainers.segmenter import train_segmenter

# Each translator, its pair, and how many sentences it labels. DQN then learns over the first.
TEACHERS = (
    ("google-t5/t5-small", "en-de", 960),
    ("google-t5/t5-small", "en-fr", 240),
    ("google/flan-t5-small", "en-de", 120),
)
_SETTINGS = {"steps": 16_000, "validate_every": 8000, "validation_sentences": 100, "env_runners": 0}
_CUTTING: dict[str, Any] = {"threshold": -0.5, "pressure": 0.12}  # Chosen on the validation talks.
_TEXTS = ("news", "podcasts", "addresses")
_SHORTEST, _LONGEST = 6, 36
_PLAYED = 1000


def sentences(folder: Path) -> list[str]:
    """Half news and half speech, in turn."""
    news, podcasts, addresses = (
        [t for t in read_lines(folder / f"{name}.en.gz") if _SHORTEST <= len(t.split()) <= _LONGEST]
        for name in _TEXTS
    )
    return list(chain(*zip(news[::2], podcasts, news[1::2], addresses, strict=False)))


def rebuild(texts: Path, out: Path) -> None:
    lines, grids = sentences(texts), []
    for model, pair, count in TEACHERS:
        translator = load_translator(model, pair, 1024, precision="auto")
        sources, lines = [line.split() for line in lines[:count]], lines[count:]
        grids.append(dense.labelled(translator, sources, out / f"{Path(model).name}-{pair}"))
    del translator
    support = dense.fit_support(Grid.join(grids), seed=0)

    settings = policy_settings(_SETTINGS, "pretrained", has_references=False)
    held, paths = settings.validation_sentences, RunPaths(out, "dqn", "policy")
    validation, train = (Sentences.of(x, None) for x in (lines[:held], lines[held:][:_PLAYED]))
    with ray_session(cpus=2):
        from simultrans.nmt.server import serve
        from simultrans.trainers.policy.train import train_policy

        with serve(*TEACHERS[0][:2], precision="auto", cache_mb=settings.cache_mb) as server:
            train_policy(settings, server, train, validation, paths, support=support)
    policy = LearnedPolicy.load(paths.result)
    policy.training["teachers"] = TEACHERS
    policy.save(SHIPPED)


def rebuild_segmenter(texts: Path) -> None:
    lines = (line for name in _TEXTS for line in read_lines(texts / f"{name}.en.gz"))
    # The session drops hesitations before the segmenter sees them.
    fluent = (
        [
            w
            for before, w in pairwise(["", *line.split()])
            if not is_hesitation(w, before, "en", True)
        ]
        for line in lines
    )
    learnt = train_segmenter(list(fluent), **_CUTTING)
    with atomic(recurrent.SHIPPED / "en") as scratch:
        scratch.mkdir()
        learnt.save(scratch)


if __name__ == "__main__":
    tune_memory()
    rebuild_segmenter(Path(sys.argv[1]))
    rebuild(*map(Path, sys.argv[1:]))
