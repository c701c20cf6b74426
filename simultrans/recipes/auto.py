"""Rebuilding the policy that ships: python -m simultrans.recipes.auto TEXTS TALKS OUT

TEXTS holds news.en.gz, podcasts.en.gz and addresses.en.gz. TALKS is what
experiments/synthesise_talks.py makes of them. The same command resumes in OUT. Given TEXTS alone,
it rebuilds the English segmenter.
"""

import sys
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from simultrans.data.sentences import Sentences
from simultrans.data.text import read_lines
from simultrans.envs.labels import Arrival, Grid, label
from simultrans.files import atomic
from simultrans.live.segmentation import recurrent
from simultrans.live.text.normalise import is_hesitation
from simultrans.nmt.loading import Model, load_translator
from simultrans.offline.lines import joined, translate_lines
from simultrans.policies import specs
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.rules import Batch
from simultrans.process import tune_memory
from simultrans.recipes.jobs import PolicyJob, over_seeds
from simultrans.recipes.training import train_jobs
from simultrans.trainers.policy import dense
from simultrans.trainers.policy.settings import policy_settings
from simultrans.trainers.segmenter import train_segmenter

MODEL = "google-t5/t5-small"
PAIR = "en-de"
ASR = "openai/whisper-base"
SEEDS = 3
# Other translators, each with its pair and how many sentences it labels.
OTHERS = (("google-t5/t5-small", "en-fr", 120), ("google/flan-t5-small", "de-en", 100))
SETTINGS: dict[str, Any] = {
    "learner": "pg",
    "steps": 8_000_000,
    "validate_every": 4_000_000,
    "dense_start": "scratch",
    "dense_sentences": 640,
    "validation_sentences": 60,
}
_CUTTING: dict[str, Any] = {"threshold": -0.5, "pressure": 0.12}  # Chosen on the validation talks.
_TEXTS = ("news", "podcasts", "addresses")
_SHORTEST = 6
_LONGEST = 36
_OTHERS_FROM = 2000
_VALIDATION_FROM = 3000


def sentences(folder: Path) -> list[str]:
    """Half news and half speech, in turn."""
    news, podcasts, addresses = (
        [t for t in read_lines(folder / f"{name}.en.gz") if _SHORTEST <= len(t.split()) <= _LONGEST]
        for name in _TEXTS
    )
    return list(chain(*zip(news[::2], podcasts, news[1::2], addresses, strict=False)))


def other_grids(lines: list[str], folder: Path) -> list[Grid]:
    """The German that one of them reads is the main translator's."""
    grids = []
    for model, pair, count in OTHERS:
        sources = [line.split() for line in lines[:count]]
        lines = lines[count:]
        prompt = "Translate German to English: {text}" if pair == "de-en" else None
        if prompt:
            german = translate_lines(
                load_translator(MODEL, PAIR, precision="auto"), Batch(), sources
            )
            sources = [joined(words)[0] for words in german]
        translator = load_translator(model, pair, 1024, prompt=prompt, precision="auto")
        text = list(map(Arrival.of_text, sources))
        fingerprint = translator.info.fingerprint
        grids.append(dense.labelled([partial(label, translator)], text, folder, fingerprint))
    return grids


def rebuild(texts: Path, talks: Path, out: Path) -> None:
    """The seed with the best validation return is put in `auto`'s place."""
    lines = sentences(texts)
    settings = policy_settings(SETTINGS, "pretrained", has_references=False)
    train, validation = (
        Sentences.of(part, None)
        for part in (lines[: settings.dense_sentences], lines[_VALIDATION_FROM:])
    )
    info = Model(MODEL, PAIR).info
    more = other_grids(lines[_OTHERS_FROM:], out / "grids")
    jobs = []
    for name, seed in over_seeds(settings.learner, settings.seed, SEEDS).items():
        own = settings.model_copy(update={"seed": seed})
        job = PolicyJob.plan(name, own, MODEL, info, train, validation)
        jobs.append(replace(job.with_talks(talks, ASR, out), more=more))
    policies = map(LearnedPolicy.load, train_jobs(jobs, out))
    best = max(policies, key=lambda p: max(entry["return"] for entry in p.training["history"]))
    best.training["others"] = OTHERS
    del best.training["gains"]  # They are over the `auto` that this one replaces.
    best.save(Path(specs.__file__).with_name("auto"))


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
    folders = list(map(Path, sys.argv[1:]))
    if len(folders) not in (1, 3):
        sys.exit(__doc__)
    (rebuild if folders[1:] else rebuild_segmenter)(*folders)
