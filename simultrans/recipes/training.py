"""Running jobs: one Ray and one pool of NMT servers for them all, side by side where they fit."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from simultrans.checkpoints import newest_whole
from simultrans.cluster.placement import Need, check_fits, cluster_nodes
from simultrans.cluster.session import ray_session
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.evaluation.evaluate import EvaluationSettings
from simultrans.files import is_native
from simultrans.nmt.loading import Model
from simultrans.progress import say
from simultrans.recipes.jobs import Job, PolicyJob
from simultrans.recipes.sizing import Free, servers_for, sized
from simultrans.recipes.steps import evaluate_run, is_done, running
from simultrans.runs import RunPaths, check_step, open_step
from simultrans.trainers.policy.settings import PolicySettings
from simultrans.trainers.settings import RLSettings

if TYPE_CHECKING:
    from simultrans.cluster.trials import Experiment, Outcome


def train_jobs(jobs: Sequence[Job], run: Path, address: str | None = None) -> list[Path]:
    with trained(jobs, run, address):
        return [run / job.folder for job in jobs]


def train_and_evaluate(
    jobs: Sequence[PolicyJob],
    model: Model,
    baselines: Sequence[str],
    test: Sentences,
    settings: EvaluationSettings,
    run: Path,
    address: str | None,
) -> list[dict[str, Any]]:
    """The servers translate for the evaluation too. Our own small models are scored in the driver,
    as `evaluate` scores them, since a server rounds those to eight bits."""
    with ExitStack() as stack:
        server = stack.enter_context(trained(jobs, run, address))
        if is_native(model.name):
            stack.close()
        servers = running(server) if server and not is_native(model.name) else None
        folders = [run / job.folder for job in jobs]
        return evaluate_run(model, folders, baselines, test, settings, run, servers=servers)


@contextmanager
def trained(jobs: Sequence[Job], run: Path, address: str | None = None) -> Iterator[str]:
    """Train, resume or reuse each job. Ray starts only when one needs it. Then yield the name of
    the servers' pool, which is still running, if there is one."""
    waiting = unfinished(jobs, run)
    with ExitStack() as stack:
        server = ""
        placed: Mapping[str, Job] = {}
        tables: dict[str, Any] = {}
        for job in waiting:
            if not placed and isinstance(job.settings, RLSettings):
                server, placed = stack.enter_context(cluster(waiting, address))
                if _fit_side_by_side(list(placed.values())):
                    outcomes = as_trials(waiting, placed, server, run)
                    if failures := [each.failure for each in outcomes.values() if each.failure]:
                        raise UserError(" ".join(failures))
                    break
            with open_step(run, job.folder, job.settings.model_dump(), job.digests()):
                ready = _ready(placed.get(job.name, job), server, run, tables)
                ready.run(server, RunPaths(run, job.name, job.folder))
        yield server


def as_trials(
    jobs: Sequence[Job],
    placed: Mapping[str, Job],
    server: str,
    run: Path,
    experiment: "Experiment | None" = None,
) -> "dict[str, Outcome]":
    """In an `experiment`, each is judged at its end, and one that is already trained too."""
    from simultrans.cluster.trials import Trial, run_trials

    trials = []
    tables: dict[str, Any] = {}
    with ExitStack() as stack:
        for given in jobs:
            step = given.folder, given.settings.model_dump(), given.digests()
            stack.enter_context(open_step(run, *step))
            job = placed[given.name]
            result = run / job.folder
            finished = job.summary(result) if result.exists() else None
            if not finished:
                newest_whole(RunPaths(run, job.name, job.folder).checkpoints, set_aside=True)
                job = _ready(job, server, run, tables)
            assert isinstance(job.settings, RLSettings)
            outcome = partial(job.outcome, server) if experiment else None
            train = partial(job.run, server)
            trials.append(
                Trial(job.name, job.folder, job.settings, train, job.training, outcome, finished)
            )
        return run_trials(trials, run, experiment)


def unfinished(jobs: Sequence[Job], run: Path) -> list[Job]:
    for job in jobs:
        check_step(run, job.folder, job.settings.model_dump(), job.digests())
        if isinstance(job, PolicyJob):
            job.check_code(run)
    return [job for job in jobs if not is_done(RunPaths(run, job.name, job.folder))]


def _ready(job: Job, server: str, run: Path, tables: dict[str, Any]) -> Job:
    if not isinstance(job, PolicyJob):
        return job
    say(f"{job.name}: {_described(job.settings)}.")
    return job.ready(server, run, tables)


def _described(settings: PolicySettings) -> str:
    where = "stored grids" if settings.env == "grid" else "the real env"
    keys = ["features", "reward", "wait_penalty", "env_runners", "envs_per_runner"]
    chosen = " ".join(f"{key}={getattr(settings, key)}" for key in keys)
    return f"{settings.steps:,} steps on {where}, with {chosen}"


def _needs(settings: RLSettings, trial: bool, jobs: int = 1) -> list[Need]:
    """What so many such jobs hold while they run."""
    gpus = settings.learner_gpus
    return [
        Need("the trial", jobs * trial, 1),
        Need("env runners", jobs * settings.env_runners, 1, settings.gpus_per_runner),
        Need("learners", jobs * settings.remote_learners, 0 if gpus else 1, gpus),
    ]


def _fit_side_by_side(jobs: Sequence[Job]) -> bool:
    """Whether they are policies, of which the cluster can train two at once."""
    import ray

    if len(jobs) < 2 or not all(isinstance(job, PolicyJob) for job in jobs):
        return False
    free = ray.available_resources()
    pairs = [_needs(job.settings, True, 2) for job in jobs if isinstance(job, PolicyJob)]
    return all(
        sum(need.number * getattr(need, kind) for need in needs) <= free.get(name, 0)
        for needs in pairs
        for kind, name in (("cpus", "CPU"), ("gpus", "GPU"))
    )


@contextmanager
def cluster(
    jobs: Sequence[Job], address: str | None, trials: bool = False
) -> Iterator[tuple[str, dict[str, Job]]]:
    """Yield the name of the servers' pool, if the jobs have one, and by name the jobs as sized."""
    each = [_needs(job.settings, trials) for job in jobs if isinstance(job.settings, RLSettings)]
    largest = max(each, key=lambda needs: sum(need.number * need.cpus for need in needs))
    first = jobs[0]
    pool: list[Need] = []
    if isinstance(first, PolicyJob):
        settings = first.settings
        pool = [
            Need("NMT servers", settings.servers, settings.server_cpus, settings.server_gpus or 0)
        ]
    say("Starting Ray.")
    with ray_session(address, needs=largest + pool), ExitStack() as stack:
        import ray

        from simultrans.nmt.server import servers_that_fit

        nodes = cluster_nodes()
        for needs in each:
            check_fits(needs + pool, nodes)
        resources = ray.available_resources()
        cpus = resources.get("CPU", 0) - sum(need.number * need.cpus for need in pool)
        free = Free(int(cpus), int(resources.get("GPU", 0)), 1)
        name = ""
        if isinstance(first, PolicyJob):
            jobs = sized(jobs, free)
            learning = max(ceil(sum(need.number * need.gpus for need in needs)) for needs in each)
            free = free._replace(servers=servers_that_fit(first.model, settings.cache_mb, learning))
            count = servers_for([job for job in jobs if isinstance(job, PolicyJob)], free)
            name = stack.enter_context(_servers(first, count, free.cpus, free.gpus - learning))
        else:  # Outside a sweep, they run in turn.
            jobs = sized(jobs, free) if trials else [sized([job], free)[0] for job in jobs]
        yield name, {job.name: job for job in jobs}


@contextmanager
def _servers(job: PolicyJob, count: int, cpus: int, gpus: int) -> Iterator[str]:
    from simultrans.nmt.server import gpu_share, serve

    settings = job.settings
    threads = torch.get_num_threads()
    share = gpu_share(count, gpus) if settings.server_gpus is None else settings.server_gpus
    say(f"Starting {count} NMT server{'s' * (count > 1)}, on {'GPUs' if share else 'CPUs'}.")
    with serve(
        job.model,
        job.info.pair,
        prompt=job.info.prompt,
        precision=settings.precision,
        servers=count,
        cpus=settings.server_cpus,
        gpus=share,
        cache_mb=settings.cache_mb,
        threads=max(1, min(threads, cpus // count)),
    ) as name:
        # A policy network is too small to gain from threads, and idle ones spin.
        torch.set_num_threads(1)
        try:
            yield name
        finally:
            torch.set_num_threads(threads)
