"""A sweep: a grid of policies, or of dual-learning runs, over a recipe's corpus and translators.

Returns cannot be compared across β or α. So policies are placed on the validation quality-latency
frontier, and dual-learning runs are ranked by validation BLEU.
"""

import itertools
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simultrans.config import merge, parse_yaml
from simultrans.data.languages import parse_pair
from simultrans.errors import UserError
from simultrans.files import write_versioned
from simultrans.metrics.significance import frontier
from simultrans.nmt.loading import Model
from simultrans.recipes import dual, steps
from simultrans.recipes import recipe as simultaneous
from simultrans.recipes.jobs import Job
from simultrans.recipes.training import sweep_jobs
from simultrans.runs import check_step, open_step
from simultrans.trainers.dual.settings import system_settings

SearchSpace = dict[str, list[Any]]
Row = dict[str, Any]

_ALIASES = {"beta": "wait_penalty", "β": "wait_penalty", "α": "alpha"}
_SHARED = ("servers", "server_cpus", "server_gpus", "cache_mb", "precision")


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
                f"Trials share their servers, so '{key}' cannot vary. Set policy.{key}."
            )
        grid[key] = [value for i, value in enumerate(values) if value not in values[:i]]
    return grid


def _points(grid: SearchSpace) -> list[tuple[str, dict[str, Any]]]:
    """Each combination of values, with the part of its trial's name that tells it apart."""
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    labels = ("-".join(f"{k}-{v}" for k, v in point.items() if k != "learner") for point in points)
    return [
        (re.sub(r"[^\w.-]+", "_", label), point)
        for label, point in zip(labels, points, strict=True)
    ]


def run_sweep(
    recipe: simultaneous.Recipe | dual.DualRecipe,
    grid: SearchSpace,
    name: str | None,
    out: Path,
    data_dir: Path | None = None,
    address: str | None = None,
    concurrent: int | None = None,
    patience: int | None = None,
) -> tuple[Path, list[Row], dict[str, str]]:
    """Return the sweep's folder, a row for each finished trial, and what went wrong in the rest."""
    name = name or "-".join(grid)
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UserError(f"'{name}' cannot name a sweep. Use letters, digits, '.', '-' and '_'.")
    step = f"sweeps/{name}"
    shared = {"patience": patience} if patience else {}
    try:
        check_step(out, step, {"grid": list(grid.items())}, {})
    except UserError:
        raise UserError(
            f"{out / step} swept another grid. Give this one its own --name; "
            "finished trials are reused."
        ) from None

    jobs: Sequence[Job]
    points = {}
    pair = parse_pair(recipe.pair)
    if isinstance(recipe, dual.DualRecipe):
        points = {f"dual-{label}": point for label, point in _points(grid)}
        base = merge(recipe.systems.get("dual") or {}, shared)
        systems = {
            trial: system_settings(trial, merge(base, point), "", recipe.pretrained, out)
            for trial, point in points.items()
        }
        corpus, jobs = dual.plan_jobs(recipe, systems, out, data_dir, address)
    else:
        policies = {}
        for label, point in _points(grid):
            learner = merge(recipe.policy, point).get("learner", "dqn")
            trial = f"{learner}-{label}".rstrip("-")
            policies[trial] = recipe.settings_for(trial, merge(shared, point), "", out)
            points[trial] = point
        corpus, model, jobs = simultaneous.plan_jobs(recipe, policies, out, data_dir, address)

    with open_step(out, step, {"grid": list(grid.items())}, {}):
        failures = sweep_jobs(jobs, out, address, concurrent)
        done = [job for job in jobs if (out / job.folder).exists()]
        if not done:
            raise UserError("No trial finished. " + " ".join(failures.values()))
        valid = corpus.sentences(pair, "valid")
        if isinstance(recipe, dual.DualRecipe):
            scores = dual.score_systems(recipe, [job.name for job in done], valid, out, out / step)
            rows = [{"BLEU": row["BLEU"]} | row["BLEU by pair"] for row in scores[1:]]
        else:
            folders = [out / job.folder for job in done]
            scoring = recipe.evaluate
            # Its list of policies changes if a failed trial succeeds when it is run again.
            shutil.rmtree(out / step, ignore_errors=True)
            scores = steps.evaluate_run(
                Model(model, recipe.pair, recipe.prompt),
                folders,
                scoring.baselines,
                valid.select(range(min(len(valid), scoring.sentences or len(valid)))),
                scoring.scoring,
                out,
                out / step,
            )
            rows = _with_frontier(scores[: len(done)])
        rows = [
            {"trial": job.name, "folder": job.folder, "values": points[job.name], "scores": row}
            for job, row in zip(done, rows, strict=True)
        ]
        rows.sort(key=lambda row: row["scores"].get("LAAL", -row["scores"]["BLEU"]))
        fields = {"grid": grid, "trials": rows, "failures": failures}
        write_versioned(out / step / "sweep.json", "sweep", fields)
    return out / step, rows, failures


def _with_frontier(scores: Sequence[Mapping[str, Any]]) -> list[Row]:
    rows = [{key: row[key] or 0.0 for key in ("BLEU", "LAAL", "DAL")} for row in scores]
    best = frontier(*(np.array([row[key] for row in rows]) for key in ("LAAL", "BLEU")))
    return [row | {"frontier": bool(i in best)} for i, row in enumerate(rows)]
