"""A sweep: a grid of policies, or of dual-learning runs, as one Ray Tune experiment.

Returns cannot be compared across β or α. So a policy is judged by its validation curve of quality
against latency, and a dual-learning run by its validation BLEU.
"""

import itertools
import math
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simultrans.config import merge, parse_yaml
from simultrans.data.languages import parse_pair
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.evaluation.companions import AUTO_LAGS, CURVE_LAGS
from simultrans.evaluation.evaluate import EvaluationSettings
from simultrans.files import read_versioned, write_versioned
from simultrans.metrics.significance import frontier
from simultrans.nmt.loading import Model
from simultrans.plugins import blaming, load_plugin
from simultrans.policies.features.observer import takes_lag
from simultrans.policies.learned import shareable
from simultrans.recipes import dual, steps
from simultrans.recipes import recipe as simultaneous
from simultrans.recipes.given import DualFlags, Named, PolicyFlags
from simultrans.recipes.jobs import Job, PolicyJob
from simultrans.recipes.training import as_trials, cluster, unfinished
from simultrans.runs import check_step, open_step
from simultrans.trainers.dual.settings import system_settings

SearchSpace = dict[str, list[Any]]
Row = dict[str, Any]

_ALIASES = {"beta": "wait_penalty", "β": "wait_penalty", "α": "alpha"}
_SHARED = ("servers", "server_cpus", "server_gpus", "cache_mb", "precision")
_BASELINES = ("batch", *(f"wait-k:{k}" for k in (1, 2, 3, 4, 6)))


class Subject(NamedTuple):
    """What is swept."""

    method: str  # `dual`, or the learner, with which its trials' names start.
    # Given each trial's own keys: the jobs, and the validation text if that is not each job's own.
    plan: Callable[[Named], tuple[Sequence[Job], Sentences | None]]
    scoring: simultaneous.RecipeEvaluation | dual.DualEvaluation


def of_recipe(
    recipe: simultaneous.Recipe | dual.DualRecipe,
    out: Path,
    data_dir: Path | None,
    address: str | None,
) -> Subject:
    def plan(named: Named) -> tuple[Sequence[Job], Sentences | None]:
        if isinstance(recipe, simultaneous.Recipe):
            policies = {
                name: recipe.settings_for(name, own, "", out) for name, own in named.items()
            }
            return simultaneous.plan_jobs(recipe, policies, out, data_dir, address)[2], None
        base = recipe.systems.get("dual") or {}
        systems = {
            name: system_settings(name, merge(base, own), "", recipe.pretrained, out)
            for name, own in named.items()
        }
        corpus, jobs = dual.plan_jobs(recipe, systems, out, data_dir, address)
        return jobs, corpus.sentences(parse_pair(recipe.pair), "valid")

    is_dual = isinstance(recipe, dual.DualRecipe)
    method = "dual" if is_dual else getattr(recipe, "policy", {}).get("learner", "dqn")
    return Subject(method, plan, recipe.evaluate)


def of_flags(flags: PolicyFlags | DualFlags, values: Mapping[str, Any], out: Path) -> Subject:
    def plan(named: Named) -> tuple[Sequence[Job], Sentences | None]:
        named = {name: merge(values, own) for name, own in named.items()}
        if isinstance(flags, PolicyFlags):
            return flags.jobs(named, out), None
        if not (flags.corpus or flags.valid):
            raise UserError("A sweep ranks its trials by BLEU, so give --corpus or --valid.")
        jobs = flags.jobs(named, out)
        dual.keep_warm_starts(flags.inputs, out)
        languages = parse_pair(next(iter(flags.inputs.models)))
        sources, references = (flags.inputs.validation[each] for each in languages)
        return jobs, Sentences.of(sources, references)

    if isinstance(flags, DualFlags):
        return Subject("dual", plan, dual.DualEvaluation())
    scoring = simultaneous.RecipeEvaluation(baselines=_BASELINES)
    return Subject(values.get("learner", "dqn"), plan, scoring)


def parse_grid(assignments: Sequence[str]) -> SearchSpace:
    """Turn `seed=0,1` into `{"seed": [0, 1]}`."""
    grid: SearchSpace = {}
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        key = _ALIASES.get(key, key.removeprefix("policy."))
        try:
            values = parse_yaml(f"[{text}]", key)
        except UserError:
            values = None
        if not key or not values or not isinstance(values, list):
            raise UserError(
                f"'{assignment}' is no grid. Write KEY=A,B, as in wait_penalty=0.02,0.1."
            )
        if key in _SHARED:
            raise UserError(
                f"Trials share their servers, so '{key}' cannot vary. Give it one value."
            )
        grid[key] = [value for i, value in enumerate(values) if value not in values[:i]]
    return grid


def _trials(grid: SearchSpace, method: str) -> dict[str, dict[str, Any]]:
    """Each combination of values, under a name that tells it apart."""
    trials = {}
    for values in itertools.product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        parts = [f"{k}-{v}" for k, v in shareable(point).items() if k != "learner"]
        name = re.sub(r"[^\w.-]+", "_", "-".join([str(point.get("learner", method)), *parts]))
        if name in trials:
            raise UserError(f"Two of the trials would both be named {name}. Give distinct values.")
        trials[name] = point
    return trials


def run_sweep(
    subject: Subject,
    grid: SearchSpace,
    name: str | None,
    out: Path,
    address: str | None = None,
    concurrent: int | None = None,
    patience: int | None = None,
    callbacks: Sequence[str] = (),
) -> tuple[Path, list[Row], dict[str, str]]:
    """Return the sweep's folder, a row for each finished trial, and what went wrong in the rest."""
    name = name or "-".join(grid)
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UserError(f"'{name}' cannot name a sweep. Use letters, digits, '.', '-' and '_'.")
    step = f"sweeps/{name}"
    folder = out / step
    try:
        check_step(out, step, {"grid": list(grid.items())}, {})
    except UserError:
        raise UserError(
            f"{folder} swept another grid. Give this one its own --name; "
            "finished trials are reused."
        ) from None
    listeners = list(map(_callback, callbacks))
    points = _trials(grid, subject.method)
    shared = {"patience": patience} if patience else {}
    jobs, valid = subject.plan({trial: shared | point for trial, point in points.items()})

    with open_step(out, step, {"grid": list(grid.items())}, {}):
        if not unfinished(jobs, out) and not listeners and (rows := _stored_rows(folder)):
            return folder, rows, {}
        with cluster(jobs, address, trials=True) as (server, placed):
            from simultrans.cluster.trials import Experiment

            _clear(folder)
            criterion = "return" if server else "BLEU"
            experiment = Experiment(folder, points, criterion, concurrent, listeners)
            outcomes = as_trials(jobs, placed, server, out, experiment)
            failures = {trial: each.failure for trial, each in outcomes.items() if each.failure}
            if not (done := [job for job in jobs if job.name not in failures]):
                raise UserError("No trial finished. " + " ".join(failures.values()))
            if isinstance(scoring := subject.scoring, simultaneous.RecipeEvaluation):
                policies = [job for job in done if isinstance(job, PolicyJob)]
                _evaluate(policies, scoring, server, out, folder)
                scores = _with_frontier([outcomes[job.name].scores for job in done])
        if isinstance(scoring, dual.DualEvaluation):
            assert valid is not None and not isinstance(done[0], PolicyJob)
            pair = next(iter(done[0].inputs.models))
            found = dual.score_systems(pair, scoring, [j.name for j in done], valid, out, folder)
            scores = [{"BLEU": row["BLEU"]} | row["BLEU by pair"] for row in found[1:]]
        rows = [
            {"trial": job.name, "folder": job.folder, "values": points[job.name], "scores": row}
            for job, row in zip(done, scores, strict=True)
        ]
        rows.sort(key=lambda row: row["scores"].get("LAAL", -row["scores"]["BLEU"]))
        fields = {"grid": grid, "trials": rows, "failures": failures}
        write_versioned(folder / "sweep.json", "sweep", fields)
    return folder, rows, failures


def _callback(spec: str) -> Any:
    callback = load_plugin(spec, "setup", "on_trial_result")
    with blaming(spec):  # Tune does this too, but only once the grids have been labelled.
        callback.setup()
    return callback


def _stored_rows(folder: Path) -> list[Row]:
    """Of an experiment in which every trial finished."""
    if not ((folder / "sweep.json").exists() and any(folder.glob("experiment_state*"))):
        return []
    stored = read_versioned(folder / "sweep.json", "sweep")
    return [] if stored["failures"] else stored["trials"]


def _clear(folder: Path) -> None:
    """All is written again, except the trials' best checkpoints, which may be nowhere else."""
    from simultrans.cluster.trials import BEST_CHECKPOINT

    for path in list(folder.glob("*")):
        for each in list(path.iterdir()) if (path / BEST_CHECKPOINT).is_dir() else [path]:
            if each.is_file():
                each.unlink()
            elif each.name != BEST_CHECKPOINT:
                shutil.rmtree(each)


def _evaluate(
    jobs: Sequence[PolicyJob],
    scoring: simultaneous.RecipeEvaluation,
    server: str,
    run: Path,
    out: Path,
) -> None:
    """On the servers, whose caches hold most of this from the trials' own judging."""
    first = jobs[0]
    policies = [
        f"{run / job.folder}{lag}"
        for job in jobs
        for lag in ([f":{lag}" for lag in CURVE_LAGS] if takes_lag(job.settings.features) else [""])
    ]
    baselines = list(dict.fromkeys([*scoring.baselines, *(f"auto:{lag}" for lag in AUTO_LAGS)]))
    values = scoring.scoring.model_dump(exclude_unset=True)
    settings = EvaluationSettings(**{"lowercase": True, "companions": False} | values)
    model = Model(first.model, first.info.pair, first.info.prompt)
    servers = steps.running(server)
    steps.evaluate_run(model, policies, baselines, first.validation, settings, run, out, servers)


def _with_frontier(scores: Sequence[Mapping[str, Any]]) -> list[Row]:
    rows = [{key: row[key] for key in ("BLEU", "LAAL", "DAL", "gain")} for row in scores]
    best = frontier(*(np.array([row[key] for row in rows]) for key in ("LAAL", "BLEU")))
    return [
        row
        | {"gain": None if math.isnan(row["gain"]) else row["gain"], "frontier": bool(i in best)}
        for i, row in enumerate(rows)
    ]
