"""The version of each stored format, and the steps that bring older versions up to it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from simultrans.upgrades import runs

Fields = dict[str, Any]

FORMATS = {
    "run": 3,
    "corpus": 1,
    "tokenizer": 1,
    "model": 1,
    "policy": 4,
    "grid": 3,
    "table": 1,
    "published": 1,
    "checkpoint": 1,
    "evaluation": 4,
    "lm": 1,
    "dual-evaluation": 1,
    "sweep": 1,
    "mirror": 1,
    "segmenter": 1,
    "recurrent-segmenter": 1,
    "tuning": 1,
    "room": 4,
    "guesses": 1,
    "labels": 1,
    "ending": 1,
    "talk-evaluation": 3,
}


def upgrade(kind: str, version: int, fields: Fields) -> Fields:
    """What this release would have written. A version with no step only gained optional fields."""
    for old in range(version, FORMATS[kind]):
        if step := _STEPS.get((kind, old)):
            fields = step(fields)
    return fields


def _trained_by(learner: str, training: Fields | None) -> str:
    """A policy was named for its run's learner, even if it was the rule that the run began with."""
    untrained = training is not None and training.get("steps") == 0
    return "rule" if untrained and learner in ("dqn", "pg", "ppo") else learner


def _policy_2(fields: Fields) -> Fields:
    learner = _trained_by(fields["learner"], fields["training"])
    return {"calibration": [], **fields, "learner": learner}


def _evaluation_2(fields: Fields) -> Fields:
    policies = [
        policy | {"family": _trained_by(policy["family"], policy["training"])}
        for policy in fields["policies"]
    ]
    return {"companions": [], **fields, "policies": policies}


def _talk_evaluation_1(fields: Fields) -> Fields:
    """The first ones knew their policies only by the names in `scores`."""
    named = [
        {
            "label": row["policy"],
            "family": row["policy"].partition(":")[0],
            "pacing": "",
            "training": None,
        }
        for row in fields["scores"]
    ]
    return {"policies": named, "companions": [], **fields}


def _grid_1(arrays: Fields) -> Fields:
    """It had 63 of the 79 features, and no moves between its states, so it cannot be played."""
    features = arrays["features"]
    return {
        "features": np.pad(features, ((0, 0), (0, 79 - features.shape[1]))),
        "support": arrays["support"],
        "cells": arrays["cells"][:, :3],
        "moves": np.zeros((len(features), 4), np.int32),
        "sentences": np.zeros((0, 5)),
    }


_STEPS: dict[tuple[str, int], Callable[[Fields], Fields]] = {
    ("run", 1): runs.from_version_1,
    ("run", 2): runs.from_version_2,
    ("policy", 2): _policy_2,
    ("evaluation", 2): _evaluation_2,
    ("talk-evaluation", 1): _talk_evaluation_1,
    ("grid", 1): _grid_1,
}
