"""A recipe for simultaneous translation: from raw text to a translator, policies and a report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from simultrans.cluster.storage import local_model
from simultrans.config import merge
from simultrans.data.corpus import Corpus
from simultrans.data.languages import parse_pair
from simultrans.data.prepare import prepare
from simultrans.errors import UserError, choices
from simultrans.evaluation.evaluate import EvaluationSettings
from simultrans.nmt.loading import Model
from simultrans.policies.specs import load_policy
from simultrans.progress import say
from simultrans.recipes import steps
from simultrans.recipes.jobs import PolicyJob
from simultrans.recipes.reading import BaseRecipe
from simultrans.recipes.training import train_and_evaluate
from simultrans.runs import check_step
from simultrans.trainers.policy.settings import (
    PolicySettings,
    default_preset,
    policy_settings,
)

_BASELINES = (
    "batch",
    *(f"wait-k:{k}" for k in (1, 2, 3, 4, 5, 7)),
    *(f"random:{p}" for p in (0.4, 0.5, 0.6, 0.7)),
    *(f"confidence:{p}" for p in (0.4, 0.6, 0.8)),
    *(f"{rule}:{n}" for rule in ("alignatt", "hold") for n in (1, 2, 4)),
)


class RecipeEvaluation(EvaluationSettings):
    baselines: tuple[str, ...] = _BASELINES
    sentences: int | None = Field(None, ge=1)

    @property
    def scoring(self) -> EvaluationSettings:
        return EvaluationSettings(
            **self.model_dump(exclude={"baselines", "sentences"}, exclude_unset=True)
        )


class Recipe(BaseRecipe):
    model: str | None = None  # Given one, no translator is trained.
    prompt: str | None = None
    policy: dict[str, Any] = Field(default_factory=dict)  # Shared by all of `policies`.
    policies: dict[str, dict[str, Any] | None] = Field(default={"dqn": {}})
    evaluate: RecipeEvaluation = RecipeEvaluation()

    def settings_for(
        self, name: str, values: Mapping[str, Any], prefix: str, run: Path
    ) -> PolicySettings:
        if unknown := sorted(self.policy.keys() - {"preset", *PolicySettings.model_fields}):
            remedy = choices(unknown[0], PolicySettings.model_fields)
            raise UserError(f"Unknown config key 'policy.{unknown[0]}'. {remedy}")
        preset = default_preset(self.model and local_model(self.model))
        return policy_settings(merge(self.policy, values), preset, prefix, name, run=run)


def plan_jobs(
    recipe: Recipe,
    policies: Mapping[str, PolicySettings],
    out: Path,
    data_dir: Path | None,
    address: str | None,
) -> tuple[Corpus, str | Path, list[PolicyJob]]:
    """Check all settings, then make what the policies need: the corpus and the translator."""
    recipe.check_hardware()
    pair = parse_pair(recipe.pair)
    nmt = recipe.nmt_settings()
    for name, settings in policies.items():
        check_step(out, f"policies/{name}", settings.model_dump(), {})
    for spec in recipe.evaluate.baselines:
        load_policy(spec)
    given = recipe.model and local_model(recipe.model)
    info = Model(given, recipe.pair, recipe.prompt).info if given else None

    corpus = prepare(recipe.files(data_dir), pair, recipe.prepare, out / "corpus")
    say(corpus.describe())
    valid = corpus.sentences(pair, "valid")
    corpus.sentences(pair, "test", 1)
    model = given or steps.train_translator(corpus, pair, nmt, out, address)
    info = info or Model(model).info
    jobs = [
        PolicyJob.plan(
            name, s, model, info, corpus.sentences(pair, "train", s.train_sentences), valid
        )
        for name, s in policies.items()
    ]
    return corpus, model, jobs


def run_recipe(
    recipe: Recipe, out: Path, data_dir: Path | None = None, address: str | None = None
) -> list[dict[str, Any]]:
    """Run, or resume, every step up to the evaluation."""
    policies = {
        name: recipe.settings_for(name, values, f"policies.{name}.", out)
        for name, values in recipe.policies.items()
        if values is not None
    }
    corpus, model, jobs = plan_jobs(recipe, policies, out, data_dir, address)
    scoring = recipe.evaluate
    test = corpus.sentences(parse_pair(recipe.pair), "test", scoring.sentences)
    opened = Model(model, recipe.pair, recipe.prompt)
    scores = train_and_evaluate(
        jobs, opened, scoring.baselines, test, scoring.scoring, out, address
    )
    if recipe.published:
        recipe.published.write({row["policy"]: row for row in scores}, out / "eval")
    return scores
