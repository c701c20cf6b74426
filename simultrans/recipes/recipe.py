"""A recipe: everything from raw text to a report, in one YAML file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from simultrans.config import Settings, build, merge, parse_pair, read_yaml, take_preset
from simultrans.data.catalog import corpus_files
from simultrans.data.prepare import SPLITS, PrepareSettings, prepare
from simultrans.errors import UserError, choices
from simultrans.evaluation.evaluate import EvaluationSettings
from simultrans.nmt.loading import load_model, load_translator
from simultrans.progress import say
from simultrans.recipes import steps
from simultrans.runs import check_step
from simultrans.streaming.specs import load_policy
from simultrans.trainers.nmt_settings import NMT_PRESETS, NMTSettings
from simultrans.trainers.policy_settings import default_preset, policy_settings

_BUILT_IN = Path(__file__).parent
_BASELINES = (
    "batch",
    *(f"wait-k:{k}" for k in (1, 2, 3, 4, 5, 7)),
    *(f"random:{p}" for p in (0.4, 0.5, 0.6, 0.7)),
    *(f"confidence:{p}" for p in (0.4, 0.6, 0.8)),
)


class RecipeEvaluation(EvaluationSettings):
    baselines: tuple[str, ...] = _BASELINES
    sentences: int | None = Field(None, ge=1)


class Recipe(Settings):
    pair: str
    corpus: str | None = None
    train: tuple[Path, ...] = ()
    valid: tuple[Path, ...] = ()
    test: tuple[Path, ...] = ()
    model: str | None = None  # Given one, no translator is trained.
    prepare: PrepareSettings = PrepareSettings()
    nmt: dict[str, Any] = Field(default_factory=dict)
    policy: dict[str, Any] = Field(default_factory=dict)  # Shared by all of `policies`.
    policies: dict[str, dict[str, Any] | None] = Field(default={"dqn": {}})
    evaluate: RecipeEvaluation = RecipeEvaluation()

    @field_validator(*SPLITS, mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if bool(self.corpus) == bool(self.train) or (self.corpus and (self.valid or self.test)):
            raise ValueError("Give either 'corpus', a name, or your own files as 'train'.")
        return self


def built_in_recipes() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.yaml"))


def load_recipe(name: str, overrides: Mapping[str, Any]) -> Recipe:
    return build(Recipe, merge(_read(name, ()), overrides))


def _read(name: str, within: tuple[Path, ...]) -> dict[str, Any]:
    """A recipe's values over those of its `base`. Paths in a file are relative to that file."""
    if name in built_in_recipes():
        path = _BUILT_IN / f"{name}.yaml"
    elif name.endswith((".yaml", ".yml")) or Path(name).is_file():
        path = (within[-1].parent / name) if within else Path(name)
    else:
        raise UserError(f"Unknown recipe '{name}'. {choices(name, built_in_recipes())}")
    if path.resolve() in within:
        raise UserError(f"{path} is its own base. Remove the 'base' key.")
    values = read_yaml(path)
    for split in set(SPLITS) & set(values):
        files = values[split] if isinstance(values[split], list) else [values[split]]
        values[split] = [path.parent / Path(str(file)).expanduser() for file in files if file]
    if isinstance(values.get("model"), str) and (path.parent / values["model"]).is_dir():
        values["model"] = str(path.parent / values["model"])
    base = values.pop("base", None)
    return merge(_read(str(base), (*within, path.resolve())), values) if base else values


def run_recipe(
    recipe: Recipe, out: Path, data_dir: Path | None = None, address: str | None = None
) -> list[dict[str, Any]]:
    """Run, or resume, every step. All settings are checked before the first one starts."""
    pair = parse_pair(recipe.pair)
    nmt = build(NMTSettings, take_preset(recipe.nmt, NMT_PRESETS), "nmt.")
    preset = default_preset(recipe.model)
    policy_settings(recipe.policy, preset, "policy.")
    policies = {
        name: policy_settings(merge(recipe.policy, values), preset, f"policies.{name}.", name)
        for name, values in recipe.policies.items()
        if values is not None
    }
    for name, settings in policies.items():
        check_step(out, f"policies/{name}", settings.model_dump(), {})
    for spec in recipe.evaluate.baselines:
        load_policy(spec)
    info = load_model(recipe.model, recipe.pair).info if recipe.model else None

    files: Mapping[str, Any] = {split: getattr(recipe, split) for split in SPLITS}
    if recipe.corpus:
        files = corpus_files(recipe.corpus, pair, data_dir)
    corpus = prepare(files, pair, recipe.prepare, out / "corpus")
    say(corpus.describe())
    valid = corpus.sentences(pair, "valid")
    test = corpus.sentences(pair, "test", recipe.evaluate.sentences)

    model = recipe.model or steps.train_translator(corpus, pair, nmt, out, address)
    info = info or load_model(model).info
    jobs = [
        steps.PolicyJob.plan(
            name, s, info, corpus.sentences(pair, "train", s.train_sentences), valid
        )
        for name, s in policies.items()
    ]
    trained = steps.train_policies(model, info, jobs, out, address)
    scoring = EvaluationSettings(**recipe.evaluate.model_dump(exclude={"baselines", "sentences"}))
    translator = load_translator(model, recipe.pair)
    return steps.evaluate_run(translator, trained, recipe.evaluate.baselines, test, scoring, out)
