"""Running jobs: one Ray and one pool of NMT servers for them all, in turn or as a sweep."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from math import ceil
from pathlib import Path

import torch

from simultrans.checkpoints import newest_whole
from simultrans.cluster.placement import Need, check_fits, cluster_nodes
from simultrans.cluster.session import ray_session, usable_cpus
from simultrans.progress import say
from simultrans.recipes.jobs import Job, PolicyJob
from simultrans.recipes.steps import is_done
from simultrans.runs import RunPaths, check_step, open_step
from simultrans.trainers.settings import RLSettings


def train_jobs(jobs: Sequence[Job], run: Path, address: str | None = None) -> list[Path]:
    """Train, resume or reuse each job. Ray starts only when one needs it."""
    waiting = _unfinished(jobs, run)
    with ExitStack() as stack:
        server = None
        for job in waiting:
            if server is None and isinstance(job.settings, RLSettings):
                server = stack.enter_context(_cluster(waiting, address))
            with open_step(run, job.folder, job.settings.model_dump(), job.digests()):
                job.run(server or "", RunPaths(run, job.name, job.folder))
    return [run / job.folder for job in jobs]


def sweep_jobs(
    jobs: Sequence[Job], run: Path, address: str | None, concurrent: int | None
) -> dict[str, str]:
    """Train the unfinished jobs as Tune's trials. Returns what went wrong, by name."""
    if not (waiting := _unfinished(jobs, run)):
        return {}
    with _cluster(waiting, address, trials=True) as server, ExitStack() as stack:
        from simultrans.cluster.trials import Trial, run_trials

        trials = []
        for job in waiting:
            assert isinstance(job.settings, RLSettings)
            stack.enter_context(
                open_step(run, job.folder, job.settings.model_dump(), job.digests())
            )
            newest_whole(RunPaths(run, job.name, job.folder).checkpoints, set_aside=True)
            trials.append(Trial(job.name, job.folder, job.settings, partial(job.run, server)))
        return run_trials(trials, run, concurrent)


def _unfinished(jobs: Sequence[Job], run: Path) -> list[Job]:
    for job in jobs:
        check_step(run, job.folder, job.settings.model_dump(), job.digests())
    return [job for job in jobs if not is_done(RunPaths(run, job.name, job.folder))]


def _needs(settings: RLSettings, trial: bool) -> list[Need]:
    """What one job holds while it runs."""
    gpus = settings.learner_gpus
    return [
        Need("the trial", int(trial), 1),
        Need("env runners", settings.env_runners, 1, settings.gpus_per_runner),
        Need("learners", settings.remote_learners, 0 if gpus else 1, gpus),
    ]


@contextmanager
def _cluster(jobs: Sequence[Job], address: str | None, trials: bool = False) -> Iterator[str]:
    """Yield the name of the servers' pool, if the jobs have one."""
    each = [_needs(job.settings, trials) for job in jobs if isinstance(job.settings, RLSettings)]
    largest = max(each, key=lambda needs: sum(need.number * need.cpus for need in needs))
    first = jobs[0]
    pool: list[Need] = []
    if isinstance(first, PolicyJob):
        settings = first.settings
        pool = [
            Need("NMT servers", settings.servers, settings.server_cpus, settings.server_gpus or 0)
        ]
    say("Starting Ray and the NMT server." if pool else "Starting Ray.")
    with ray_session(address, needs=largest + pool), ExitStack() as stack:
        nodes = cluster_nodes()
        for needs in each:
            check_fits(needs + pool, nodes)
        name = ""
        if isinstance(first, PolicyJob):
            learning = max(ceil(sum(need.number * need.gpus for need in needs)) for needs in each)
            name = stack.enter_context(_servers(first, learning))
        yield name


@contextmanager
def _servers(job: PolicyJob, gpus_for_learners: int) -> Iterator[str]:
    import ray

    from simultrans.nmt.server import gpu_share, serve

    settings = job.settings
    threads = torch.get_num_threads()
    gpus = settings.server_gpus
    if gpus is None:
        gpus = gpu_share(
            settings.servers, ray.available_resources().get("GPU", 0) - gpus_for_learners
        )
    with serve(
        job.model,
        job.info.pair,
        prompt=job.info.prompt,
        precision=settings.precision,
        servers=settings.servers,
        cpus=settings.server_cpus,
        gpus=gpus,
        cache_mb=settings.cache_mb,
        threads=max(1, min(threads, usable_cpus()) // settings.servers),
    ) as name:
        # A policy network is too small to gain from threads, and idle ones spin.
        torch.set_num_threads(1)
        try:
            yield name
        finally:
            torch.set_num_threads(threads)
