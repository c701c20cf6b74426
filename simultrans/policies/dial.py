"""The latency dial: the best of a run's policies, by validation, at or under a given lag."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from simultrans.errors import UserError
from simultrans.files import read_versioned
from simultrans.policies.features.observer import takes_lag


class Choice(NamedTuple):
    folder: Path
    bleu: float  # These two are on validation text.
    lag: float


def exported_step(history: list[dict[str, float]]) -> dict[str, float]:
    """The validation with the best return. Of equals, the latest."""
    return max(reversed(history), key=lambda entry: entry["return"])


def live_default(hears: bool) -> str:
    """Recognising speech takes about a word's time, which the policy makes up for."""
    return "auto:3" if hears else "auto"


def spec_for_lag(run: str | os.PathLike[str], lag: float) -> str | None:
    """If `run` is `auto`, or holds just one policy and that takes a lag: what sets it to `lag`."""
    if os.fspath(run) == "auto":
        return f"auto:{lag:g}"
    match _policy_folders(Path(run)):
        case [folder] if takes_lag(read_versioned(folder / "policy.json", "policy")["features"]):
            return f"{folder}:{lag:g}"
    return None


def policy_for_lag(
    run: str | os.PathLike[str], lag: float, metric: Literal["LAAL", "DAL"] = "LAAL"
) -> Choice:
    """`run` is a run folder, a folder of policies, or one of a run's `sweeps/NAME`."""
    options = []
    scored_on = set()
    for folder in _policy_folders(Path(run)):
        fields = read_versioned(folder / "policy.json", "policy")
        if history := fields["training"].get("history"):
            exported = exported_step(history)
            options.append(Choice(folder, exported["BLEU"], exported[metric]))
            text = fields["training"].get("validation_text")
            scored_on.add((fields["translator"]["fingerprint"], text))
    if not options:
        raise UserError(f"{run} holds no trained policies. Give the folder of a run or a sweep.")
    if len(scored_on) > 1:
        raise UserError(
            f"The policies in {run} were validated with different translators or sentences, so "
            "they cannot be compared. Copy comparable ones into a folder of their own."
        )
    if allowed := [option for option in options if option.lag <= lag]:
        return max(allowed, key=lambda option: (option.bleu, -option.lag))
    quickest = min(options, key=lambda option: option.lag)
    raise UserError(
        f"No policy in {run} has a {metric} of {lag:g} or less: the quickest is "
        f"{quickest.folder.name}, at {quickest.lag:.2f}. Allow more lag, or train with a larger β."
    )


def _policy_folders(run: Path) -> list[Path]:
    if (run / "sweep.json").is_file():
        trials = read_versioned(run / "sweep.json", "sweep")["trials"]
        folders = [Path(os.path.normpath(run / ".." / ".." / trial["folder"])) for trial in trials]
    else:
        folders = [run, *sorted(run.glob("[!.]*")), *sorted(run.glob("policies/[!.]*"))]
    return [folder for folder in folders if (folder / "policy.json").is_file()]
