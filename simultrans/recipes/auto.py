"""Rebuilding the weights that ship, in place.

    python -m simultrans.recipes.auto endings|policy TEXTS TALKS OUT
    python -m simultrans.recipes.auto segmenter TEXTS

The policy is learnt over the endings. TEXTS holds news.en.gz, podcasts.en.gz and addresses.en.gz.
TALKS is what benchmarks/experiments/synthesise_talks.py makes of them. A command resumes in OUT.
"""

import shutil
import sys
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, pairwise
from pathlib import Path
from typing import Any

from simultrans.data.sentences import Sentences
from simultrans.data.text import read_lines
from simultrans.envs.labels import Arrival, Grid, label
from simultrans.envs.passages import Passage, read_passages
from simultrans.files import atomic
from simultrans.live.segmentation import recurrent
from simultrans.live.text.normalise import is_hesitation
from simultrans.nmt import endings
from simultrans.nmt.loading import Model, load_translator
from simultrans.nmt.model import EndingSetting
from simultrans.offline.lines import joined, translate_lines
from simultrans.offline.talks import Speech, read_talks, recognise, recordings
from simultrans.policies import specs
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.rules import Batch
from simultrans.process import tune_memory
from simultrans.recipes.anticipate import anticipate, open_translator
from simultrans.recipes.jobs import PolicyJob, over_seeds
from simultrans.recipes.training import train_jobs
from simultrans.trainers.ending.settings import EndingSettings
from simultrans.trainers.policy import dense
from simultrans.trainers.policy.settings import policy_settings
from simultrans.trainers.segmenter import train_segmenter

MODEL = "google-t5/t5-small"
PAIR = "en-de"
# The recognisers share the talks, in turn.
RECOGNISERS = ("nvidia/parakeet-tdt-0.6b-v3", "nvidia/parakeet-tdt-0.6b-v3", "openai/whisper-base")
SEEDS = 3
# Other translators, each with its pair, its ending and how many sentences it labels.
OTHERS: tuple[tuple[str, str, EndingSetting, int], ...] = (
    ("google-t5/t5-small", "en-de", "closed", 240),
    ("google-t5/t5-small", "en-fr", "untrained", 80),
    ("google/flan-t5-small", "de-en", "untrained", 100),
)
ENDINGS = {
    "en-de": EndingSettings(sentences=6000, steps=750),
    "en-fr": EndingSettings(sentences=1200, steps=110),
    "en-ro": EndingSettings(sentences=1200, steps=110),
}
SETTINGS: dict[str, Any] = {
    "learner": "pg",
    "steps": 8_000_000,
    "validate_every": 8_000_000,
    "dense_start": "scratch",
    "dense_sentences": 1100,
    "validation_sentences": 32,
}
_CUTTING: dict[str, Any] = {"threshold": -0.5, "pressure": 0.12}  # Chosen on the validation talks.
_TEXTS = ("news", "podcasts", "addresses")
_SHORTEST = 6
_LONGEST = 36
_OTHERS_FROM = 2000
_VALIDATION_FROM = 3000
_ENDINGS_FROM = 4000  # A policy must learn from sentences that its ending has not seen.


def sentences(folder: Path) -> list[str]:
    """Half news and half speech, in turn."""
    news, podcasts, addresses = (
        [t for t in read_lines(folder / f"{name}.en.gz") if _SHORTEST <= len(t.split()) <= _LONGEST]
        for name in _TEXTS
    )
    return list(chain(*zip(news[::2], podcasts, news[1::2], addresses, strict=False)))


def heard(talks: Path, out: Path) -> list[Passage]:
    info = Model(MODEL, PAIR).info
    said = read_talks(talks / "talks.yaml", talks / "talks.en")
    for asr in dict.fromkeys(RECOGNISERS):
        own = [talk for talk, name in zip(said, cycle(RECOGNISERS)) if name == asr]
        files = [(file, "") for file in recordings(own, talks / "audio")]
        recognise(own, files, Speech(asr), info, out / "guesses")
    return read_passages(said, out / "guesses", info)


def rebuild_endings(texts: Path, talks: Path, out: Path) -> None:
    text = Sentences.of(sentences(texts)[_ENDINGS_FROM:], None)
    passages = heard(talks, out)
    for pair, settings in ENDINGS.items():
        name = f"t5-small-{pair}"
        anticipate(MODEL, open_translator(MODEL, pair, None), text, passages, settings, out / name)
        with atomic(endings.SHIPPED / name) as scratch:
            scratch.mkdir()
            for file in (out / name).glob("ending.*"):
                shutil.copy(file, scratch)


def other_grids(lines: list[str], folder: Path) -> list[Grid]:
    """The German that one of them reads is the main translator's."""
    grids = []
    for model, pair, ending, count in OTHERS:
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
        info = translator.info.with_ending(ending)
        labeller = partial(label, translator, ending=info.ending)
        grids.append(dense.labelled([labeller], text, folder, info))
    return grids


def rebuild_policy(texts: Path, talks: Path, out: Path) -> None:
    """The seed with the best validation return is put in `auto`'s place."""
    lines = sentences(texts)
    settings = policy_settings(SETTINGS, "pretrained", has_references=False)
    train, validation = (
        Sentences.of(part, None)
        for part in (lines[: settings.dense_sentences], lines[_VALIDATION_FROM:])
    )
    info = Model(MODEL, PAIR).info
    more = other_grids(lines[_OTHERS_FROM:], out / "grids")
    passages = heard(talks, out)
    jobs = []
    for name, seed in over_seeds(settings.learner, settings.seed, SEEDS).items():
        own = settings.model_copy(update={"seed": seed})
        job = PolicyJob.plan(name, own, MODEL, info, train, validation)
        jobs.append(replace(job, passages=passages, more=more))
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
    match sys.argv[1:]:
        case ["endings" | "policy" as what, texts, talks, out]:
            rebuild = rebuild_endings if what == "endings" else rebuild_policy
            rebuild(Path(texts), Path(talks), Path(out))
        case ["segmenter", texts]:
            rebuild_segmenter(Path(texts))
        case _:
            sys.exit(__doc__)
