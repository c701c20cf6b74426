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
from simultrans.evaluation.evaluate import EvaluationSettings
from simultrans.evaluation.translators import Translators
from simultrans.nmt.loading import Model
from simultrans.policies.specs import load_policy
from simultrans.progress import say
from simultrans.recipes import steps
from simultrans.recipes.jobs import PolicyJob
from simultrans.recipes.reading import BaseRecipe
from simultrans.recipes.training import train_jobs
from simultrans.runs import check_step
from simultrans.trainers.policy.settings import (
    PolicySettings,
    default_preset,
    policy_settings,
    resumed,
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
        self, name: str | None, values: Mapping[str, Any], prefix: str
    ) -> PolicySettings:
        preset = default_preset(self.model and local_model(self.model))
        policy_settings(self.policy, preset, "policy.")
        return policy_settings(merge(self.policy, values), preset, prefix, name)


def plan_jobs(
    recipe: Recipe,
    policies: Mapping[str, PolicySettings],
    out: Path,
    data_dir: Path | None,
    address: str | None,
) -> tuple[Corpus, str | Path, list[PolicyJob]]:
    """Check all settings, then make what the policies need: the corpus and the translator."""
    pair, nmt = parse_pair(recipe.pair), recipe.nmt_settings()
    policies = {name: resumed(settings, out, name) for name, settings in policies.items()}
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
        name: recipe.settings_for(name, values, f"policies.{name}.")
        for name, values in recipe.policies.items()
        if values is not None
    }
    corpus, model, jobs = plan_jobs(recipe, policies, out, data_dir, address)
    trained, scoring = train_jobs(jobs, out, address), recipe.evaluate
    test = corpus.sentences(parse_pair(recipe.pair), "test", scoring.sentences)
    translators = Translators(
        model, recipe.pair, recipe.prompt, scoring.precision_for(out / "eval")
    )
    return steps.evaluate_run(translators, trained, scoring.baselines, test, scoring.scoring, out)
