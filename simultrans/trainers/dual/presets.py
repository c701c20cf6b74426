"""The presets of `train-dual` and of its rivals: the keys that differ from their defaults."""

from typing import Any

Table = dict[str, Any]

# The slides' pseudo-code, with their batch size and length limit.
_PAPER: Table = {
    "search": "beam",
    "forward_share": 1.0,
    "overlap": False,
    "samples": 2,
    "baseline": False,
    "reconstruct_from": "all",
    "per_token": False,
    "batch_size": 80,
    "max_length": 50,
    "optimizer": "sgd",
    "alpha": 0.005,
    "forward_rate": 0.02,
    "backward_rate": 0.7,
    "anneal": False,
    "weight_decay": 0.0,
    "label_smoothing": 0.0,
    "prefix_share": 0.0,
}

DUAL_PRESETS: dict[str, Table] = {
    "distil": {
        "start": "joint",
        "distil_epochs": 1.5,
        "samples": 8,
        "steps": 26_000,
        "validate_every": 1,
        "batch_size": 64,
        "backward_rate": 2e-3,
        "env_runners": 0,
    },
    "game": {},
    "paper": _PAPER,
}
RIVALS: dict[str, Table] = {
    "pseudo": {"epochs": 4, "beam": 3, "learning_rate": 3e-3},
    "joint": {"rounds": 2, "epochs": 2, "beam": 2, "keep": "all", "learning_rate": 3e-3},
    "continued": {"rounds": 0, "epochs": 4, "learning_rate": 5e-4, "dropout": None},
}

# A Hugging Face model is large, needs small steps, and gets through little text.
_LORA: Table = {
    "lora_rank": 16,
    "dropout": 0.0,
    "weight_decay": 0.0,
    "prefix_share": 0.0,
    "validation_sentences": 200,
}
PRETRAINED_DUAL_PRESETS: dict[str, Table] = {
    "distil": {
        **_LORA,
        "start": "joint",
        "distil_epochs": 1.5,
        "samples": 8,
        "steps": 4000,
        "validate_every": 1,
        "batch_size": 32,
        "batch_tokens": 600,
        "backward_rate": 1e-3,
        "env_runners": 0,
    },
    "game": {
        **_LORA,
        "steps": 4000,
        "validate_every": 1000,
        "batch_size": 32,
        "forward_rate": 1e-4,
        "backward_rate": 1e-3,
    },
    "paper": {**_LORA, **_PAPER, "steps": 4000, "validate_every": 1000},
}
_PRETRAINED_RIVAL: Table = {
    **_LORA,
    "epochs": 1,
    "batch_tokens": 600,
    "learning_rate": 1e-3,
    "checkpoint_steps": 100,
}
PRETRAINED_RIVALS: dict[str, Table] = {
    "pseudo": _PRETRAINED_RIVAL,
    "joint": {**_PRETRAINED_RIVAL, "rounds": 2, "keep": "all"},
    "continued": {**_PRETRAINED_RIVAL, "rounds": 0},
}
