"""Taking the cores and GPUs that are free, wherever the user has not said how many to take."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from simultrans.recipes.jobs import Job, PolicyJob
from simultrans.runs import PLACEMENT_KEYS
from simultrans.trainers.dual.settings import DualSettings
from simultrans.trainers.policy.settings import PolicySettings

_LEAST_ENVS = 32  # Of a runner. With fewer, its calls cost more than its steps.
_SENTENCES_PER_SERVER = 50  # To label. A server takes longer to start than fewer would.
_MOST_DUAL_RUNNERS = 8  # Each plays with weights that are up to so many updates old.


class Free(NamedTuple):
    cpus: int
    gpus: int
    servers: int  # That there is room for.


def sized(jobs: Sequence[Job], free: Free) -> list[Job]:
    """The jobs share what is free."""
    cpus = max(free.cpus // len(jobs), 1)
    found: list[Job] = []
    for job in jobs:
        changes: dict[str, Any] = {}
        if isinstance(job.settings, PolicySettings):
            changes = _policy_runners(job.settings, cpus)
        elif isinstance(job.settings, DualSettings):
            changes = _dual_runners(job.settings, cpus, min(free.gpus // len(jobs), cpus - 1))
        found.append(replace(job, settings=job.settings.model_copy(update=changes)))  # type: ignore[arg-type]
    return found


def servers_for(jobs: Sequence[PolicyJob], free: Free) -> int:
    """No more than the jobs can keep busy."""
    if "servers" in jobs[0].settings.model_fields_set or jobs[0].settings.server_cpus:
        return jobs[0].settings.servers
    runners = sum(max(j.settings.env_runners, 1) for j in jobs if j.settings.env == "real")
    labelled = max(min(len(j.train), j.settings.dense_sentences) + len(j.passages) for j in jobs)
    at_once = min(runners, free.cpus - 1)
    return max(min(free.servers, max(at_once, labelled // _SENTENCES_PER_SERVER)), 1)


def _policy_runners(settings: PolicySettings, cpus: int) -> dict[str, Any]:
    """They share the envs that one runner would have had, so that learning goes as before."""
    spare = cpus - 1 - settings.remote_learners
    runners = min(spare, settings.envs_per_runner // _LEAST_ENVS)
    if "env_runners" in settings.model_fields_set or runners <= 1:
        return {}
    group = settings.episodes_per_sentence
    envs = max(settings.envs_per_runner // runners // group, 1) * group
    return {"env_runners": runners, "envs_per_runner": envs}


def _dual_runners(settings: DualSettings, cpus: int, gpus: int) -> dict[str, Any]:
    if settings.model_fields_set & PLACEMENT_KEYS:
        return {}
    if gpus == 1:
        return {"learner_gpus": 0.5, "runner_gpus": 0.5}
    runners = max(min((gpus or cpus) - 1, _MOST_DUAL_RUNNERS), 1)
    return {"env_runners": runners} | ({"learner_gpus": 1.0, "runner_gpus": 1.0} if gpus else {})
