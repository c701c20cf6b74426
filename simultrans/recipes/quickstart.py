"""The quickstart: a policy over t5-small, trained from the English sentences that we ship."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from simultrans.data.sentences import SAMPLE_SENTENCES, Sentences
from simultrans.evaluation.evaluate import EvaluationSettings
from simultrans.nmt.loading import Model
from simultrans.policies.driver import drive
from simultrans.policies.machine import Machine
from simultrans.policies.specs import load_policy
from simultrans.progress import say
from simultrans.recipes.jobs import PolicyJob
from simultrans.recipes.training import train_and_evaluate
from simultrans.trainers.policy.settings import policy_settings

MODEL = "google-t5/t5-small"
EXAMPLE = "A woman in a red dress is waiting for the train with her two children."
_TEST_ONE_IN = 10
_BASELINES = (
    "batch",
    "monotone",
    *(f"wait-k:{k}" for k in (2, 3, 4, 6)),
    *(f"random:{p}" for p in (0.5, 0.6, 0.7)),
    *(f"alignatt:{frames}" for frames in (1, 2, 3, 4)),
    *(f"hold:{n}" for n in (1, 2, 3)),
)


class Outcome(NamedTuple):
    scores: list[dict[str, Any]]
    policy: Path
    example: Machine


def quickstart(out: Path, pair: str, overrides: Mapping[str, Any], address: str | None) -> Outcome:
    settings = policy_settings(overrides, "pretrained", has_references=False, run=out)
    say(f"1/2 Loading {MODEL} (a 240 MB download on first use).")
    model = Model(MODEL, pair)
    sample = Sentences.read(SAMPLE_SENTENCES, None)
    test = sample.select(range(0, len(sample), _TEST_ONE_IN))
    rest = sample.select([i for i in range(len(sample)) if i % _TEST_ONE_IN])
    job = PolicyJob.plan(settings.learner, settings, MODEL, model.info, rest, None)

    say(
        f"2/2 Learning when to WAIT and when to COMMIT, on {len(job.train)} English sentences. "
        "The reward is agreement with the model's own full-sentence output. The policy is then "
        f"compared with the baselines on {len(test)} sentences that training never saw."
    )
    scoring = EvaluationSettings(wait_penalty=settings.wait_penalty, latency=settings.latency)
    scores = train_and_evaluate([job], model, _BASELINES, test, scoring, out, address)
    policy = out / job.folder
    (example,) = drive(
        model.translator(), load_policy(str(policy), trust_code=True), [EXAMPLE.split()]
    )
    return Outcome(scores, policy, example)
