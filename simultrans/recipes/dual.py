"""A recipe for dual learning: warm starts, language models, dual learning and its rivals."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from simultrans.cluster.storage import local
from simultrans.config import Settings, build
from simultrans.data.catalog import monolingual_files
from simultrans.data.corpus import Corpus
from simultrans.data.held_out import HeldOut
from simultrans.data.languages import parse_pair
from simultrans.data.monolingual import divide, read_monolingual
from simultrans.data.prepare import prepare
from simultrans.data.readers import ReadOptions
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.evaluation.evaluate import EvaluationSettings
from simultrans.evaluation.systems import evaluate_systems
from simultrans.files import is_native, sha256, write_text
from simultrans.nmt.loading import Model
from simultrans.policies.specs import load_policy
from simultrans.progress import say
from simultrans.recipes import steps
from simultrans.recipes.jobs import DualJob
from simultrans.recipes.reading import BaseRecipe
from simultrans.recipes.starts import after_their_starts, start_settings
from simultrans.recipes.training import train_jobs
from simultrans.runs import RunPaths, check_step, open_step
from simultrans.trainers.dual.inputs import MAX_SENTENCES, DualInputs
from simultrans.trainers.dual.players import two_directions
from simultrans.trainers.dual.settings import DualSettings, RivalSettings, system_settings
from simultrans.trainers.translation.settings import LMSettings

WARM_START = "nmt"


class DualEvaluation(Settings):
    lowercase: bool = True
    beam: int = Field(1, ge=1)
    # Each system's dual inference is scored beside a plain beam of this width.
    judged_beam: int | None = Field(None, ge=2)
    sentences: int | None = Field(None, ge=1)
    # The warm start and the dual-trained models are also scored under these policies.
    policies: tuple[str, ...] = tuple(f"wait-k:{k}" for k in (1, 2, 3, 5, 7))


class DualRecipe(BaseRecipe):
    parallel_pairs: int | None = Field(None, ge=1)
    monolingual: tuple[Path, ...] = ()
    # Given translators or language models, none are trained. They are as for `train-dual`.
    models: tuple[str, ...] = ()
    prompts: tuple[str | None, ...] = ()
    lms: tuple[str, ...] = ()
    valid_pairs: int = Field(500, ge=1)  # With neither `train` nor `test`, the rest is test text.
    max_sentences: int = Field(MAX_SENTENCES, ge=1)
    lm: dict[str, Any] = Field(default_factory=dict)
    systems: dict[str, dict[str, Any] | None]
    evaluate: DualEvaluation = DualEvaluation()

    @property
    def needs_pairs(self) -> bool:
        return not self.models

    @property
    def pretrained(self) -> bool:
        return bool(self.models) and not is_native(local(self.models[0]))


def plan_jobs(
    recipe: DualRecipe,
    systems: Mapping[str, DualSettings | RivalSettings],
    out: Path,
    data_dir: Path | None,
    address: str | None,
) -> tuple[Corpus | HeldOut, list[DualJob]]:
    """Check all settings and text, then make the warm starts and the language models."""
    recipe.check_hardware()
    languages = parse_pair(recipe.pair)
    nmt = recipe.nmt_settings()
    lm = build(LMSettings, recipe.lm, "lm.")
    for name, settings in systems.items():
        check_step(out, f"models/{name}", settings.model_dump(), {})
        start_settings(settings, recipe.systems, recipe.pretrained, out)
    for spec in recipe.evaluate.policies:
        load_policy(spec)
    models: list[str | Path] = list(map(local, recipe.models))
    if models:
        two_directions(list(map(str, models)), recipe.prompts, recipe.pair, None)
    corpus, monolingual = _texts(recipe, out, data_dir)

    if isinstance(corpus, Corpus) and not models:
        for direction in (languages, languages[::-1]):
            pair = "-".join(direction)
            paths = RunPaths(out, f"{WARM_START}/{pair}", f"models/{WARM_START}/{pair}")
            models.append(steps.train_translator(corpus, direction, nmt, out, address, paths))
    lms: list[str | Path] = list(map(local, recipe.lms))
    if not lms and any(isinstance(settings, DualSettings) for settings in systems.values()):
        for language, path in zip(languages, monolingual, strict=True):
            lms.append(steps.train_lm(_lm_corpus(recipe, language, path, out), language, lm, out))
    inputs = DualInputs.read(
        models,
        corpus.folder if isinstance(corpus, Corpus) else None,
        monolingual,
        lms,
        recipe.max_sentences,
        pair=recipe.pair,
        prompts=recipe.prompts,
        valid=() if isinstance(corpus, Corpus) else corpus.splits["valid"],
    )
    if recipe.models:
        keep_warm_starts(inputs, out)
    jobs = [DualJob.plan(name, settings, inputs) for name, settings in systems.items()]
    return corpus, after_their_starts(jobs, recipe.systems, out)


def keep_warm_starts(inputs: DualInputs, out: Path) -> None:
    """The given models are scored as the others are, from folders that know pair and prompt."""
    digests = {name: value for name, value in inputs.digests().items() if name.startswith("model")}
    with open_step(out, f"models/{WARM_START}", {}, digests):
        for pair in inputs.models:
            if not (folder := out / "models" / WARM_START / pair).exists():
                inputs.model(pair).save(folder, {})


def _texts(
    recipe: DualRecipe, out: Path, data_dir: Path | None
) -> tuple[Corpus | HeldOut, list[Path]]:
    """The parallel text, and a file of monolingual text for each language."""
    languages = parse_pair(recipe.pair)
    files = dict(recipe.files(data_dir))
    text = out / "text"
    paths: Sequence[Path] = recipe.monolingual or monolingual_files(
        recipe.corpus, languages, data_dir
    )
    if not paths and not (recipe.parallel_pairs and files["train"]):
        raise UserError(
            "There is no monolingual text. Give 'monolingual', a file for each language, or "
            "'parallel_pairs', so that the other pairs become it."
        )
    settings = recipe.prepare
    config = recipe.model_dump(include={"pair", "parallel_pairs", "max_sentences"})
    given = [path for path in (*files["train"], *paths) if path.is_file()]
    scored = None
    if not files["train"]:
        scored = HeldOut.read(recipe.valid, recipe.test, languages, recipe.valid_pairs)
    with open_step(out, "text", config, {"text": sha256(*given)}):
        if scored:
            valid = {x: scored.side("valid", i) for i, x in enumerate(languages)}
            held = {x: valid[x] + scored.side("test", i) for i, x in enumerate(languages)}
            texts = read_monolingual(paths, languages, held, recipe.max_sentences)
        else:
            if recipe.parallel_pairs:
                if not (parts := text / "divided").exists():
                    divide(files["train"], languages, settings, recipe.parallel_pairs, parts)
                files["train"] = [parts / f"parallel.{x}" for x in languages]
                paths = paths or [parts / f"rest.{x}" for x in languages]
            corpus = prepare(files, languages, settings, out / "corpus")
            say(corpus.describe())
            for split in ("valid", "test"):
                corpus.sentences(languages, split, 1)
            valid = {x: tuple(corpus.texts("valid", x)) for x in languages}
            texts = read_monolingual(paths, languages, corpus, recipe.max_sentences)
        for language, lines in texts.items():
            write_text(text / f"monolingual.{language}", "\n".join(lines) + "\n")
            write_text(text / f"valid.{language}", "\n".join(valid[language]) + "\n")
            say(f"{len(lines):,} monolingual {language} sentences.")
    return scored or corpus, [text / f"monolingual.{language}" for language in languages]


def _lm_corpus(recipe: DualRecipe, language: str, path: Path, out: Path) -> Corpus:
    given = recipe.prepare
    own = {
        "lowercase": tuple(x for x in given.lowercase if x == language),
        "units": {x: unit for x, unit in given.units.items() if x == language},
    }
    settings = given.model_copy(update=own | ReadOptions().model_dump())
    valid = [path.with_name(f"valid.{language}")]
    files = {"train": [path], "valid": valid, "test": valid}
    return prepare(files, [language], settings, out / "text" / f"corpus-{language}")


def score_systems(
    pair: str,
    scoring: DualEvaluation,
    names: Sequence[str],
    sentences: Sentences,
    run: Path,
    out: Path,
) -> list[dict[str, Any]]:
    """Score the named systems beside their warm start."""
    systems = {name: run / "models" / name for name in (WARM_START, *names)}
    lms = {x: path for x in parse_pair(pair) if (path := run / "lm" / x).is_dir()}
    scored = pair, sentences, scoring.lowercase, scoring.beam, out
    return evaluate_systems(systems, *scored, scoring.judged_beam, lms)


def run_dual_recipe(
    recipe: DualRecipe, out: Path, data_dir: Path | None = None, address: str | None = None
) -> list[dict[str, Any]]:
    """Run, or resume, every step up to the evaluation."""
    systems = {
        name: system_settings(name, values, f"systems.{name}.", recipe.pretrained, out)
        for name, values in recipe.systems.items()
        if values is not None
    }
    for name, settings in list(systems.items()):
        start = settings.start if isinstance(settings, DualSettings) else None
        if start and recipe.systems.get(start, {}) is None:
            say(f"{name} goes on from {start}, which is null, so it is left out too.")
            del systems[name]
    if not systems:
        raise UserError("Every system is null or left out. Give one to train under 'systems'.")
    corpus, jobs = plan_jobs(recipe, systems, out, data_dir, address)
    train_jobs(jobs, out, address)
    scoring = recipe.evaluate
    test = corpus.sentences(parse_pair(recipe.pair), "test", scoring.sentences)
    duals = [name for name, settings in systems.items() if isinstance(settings, DualSettings)]
    for name in (WARM_START, *duals) if scoring.policies and duals else ():
        model = Model(out / "models" / name / recipe.pair)
        cased = EvaluationSettings(lowercase=scoring.lowercase)
        folder = out / "eval" / "simultaneous" / name
        steps.evaluate_run(model, [], scoring.policies, test, cased, out, folder)
    rows = score_systems(recipe.pair, scoring, list(systems), test, out, out / "eval")
    if recipe.published:
        recipe.published.write({row["system"]: row["BLEU by pair"] for row in rows}, out / "eval")
    return rows
