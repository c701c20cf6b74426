"""Dual learning that goes on from a rival's models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from simultrans.errors import UserError
from simultrans.nmt.pretrained.tuned import training_record
from simultrans.recipes.jobs import DualJob
from simultrans.recipes.training import train_jobs
from simultrans.trainers.dual.settings import DualSettings, RivalSettings, system_settings


def start_settings(
    settings: DualSettings | RivalSettings,
    systems: Mapping[str, Mapping[str, Any] | None],
    pretrained: bool,
    run: Path,
) -> RivalSettings | None:
    """Those of the rival that `start` names: as in `systems`, or else its defaults."""
    if not isinstance(settings, DualSettings) or not (name := settings.start):
        return None
    rival = system_settings(name, systems.get(name) or {}, f"systems.{name}.", pretrained, run)
    if isinstance(rival, DualSettings):
        raise UserError(f"start={name} is not a rival. Give joint, pseudo or continued.")
    return rival


def after_their_starts(
    jobs: Sequence[DualJob], systems: Mapping[str, Mapping[str, Any] | None], run: Path
) -> list[DualJob]:
    """Train, resume or reuse each rival that a job starts from, and hand the job its models."""
    ready = []
    for job in jobs:
        if rival := start_settings(job.settings, systems, job.inputs.pretrained, run):
            assert isinstance(job.settings, DualSettings) and job.settings.start
            (folder,) = train_jobs([DualJob.plan(job.settings.start, rival, job.inputs)], run)
            inputs = job.inputs
            for pair in job.inputs.models:
                inputs = inputs.with_model(pair, folder / pair)
            spent = {pair: training_record(folder / pair) for pair in inputs.models}
            job = replace(job, inputs=inputs, spent=spent)
        ready.append(job)
    return ready
