"""The presets of `train-policy`: for each learner, the keys that differ from their defaults."""

from typing import Any

Table = dict[str, Any]

# Steps on a grid cost next to nothing, so they are many and come in large batches.
_PRETRAINED: Table = {
    "env": "grid",
    "features": "live",
    "reward": "support",
    "lags": (1.2, 7.0),
    "wait_penalty": 0.015,  # At which the LAAL comes out near the lag wanted.
    "dense_sentences": 360,
    "layers": (64, 64),
    "steps": 6_000_000,
    "validate_every": 3_000_000,
    "validation_sentences": 50,
    "cache_mb": 1024,
    "env_runners": 0,
    "envs_per_runner": 4096,
    "learning_rate": 3e-3,
    "replay_ratio": 1.0,
    "learning_starts": 20_000,
    "target_update": 32_768,
    "epsilon_start": 0.1,
    "epsilon_end": 0.02,
    "epsilon_steps": 2_000_000,
    "baseline": "group",
    "episodes_per_sentence": 8,
    "entropy_bonus": 0.003,
}

# A large model that is asked at each step. Steps are costly, so each is replayed often.
_REAL: Table = {
    "steps": 24_000,
    "layers": (64,),
    "batch_size": 256,
    "replay_ratio": 16.0,
    "learning_starts": 500,
    "target_update": 256,
    "epsilon_start": 0.15,
    "epsilon_steps": 10_000,
    "validation_sentences": 50,
    "validate_every": 4500,
    "envs_per_runner": 96,
    "cache_mb": 1024,
}

# Small corrections, on the real env, to a policy that was learnt on grids.
_ONWARD: Table = {
    "features": "live",
    "reward": "support",
    "lags": (1.2, 7.0),
    "wait_penalty": 0.015,
    "dense_sentences": 360,
    "layers": (64, 64),
    "steps": 9000,
    "learning_rate": 3e-4,
    "batch_size": 256,
    "replay_ratio": 16.0,
    "learning_starts": 500,
    "target_update": 256,
    "epsilon_start": 0.08,
    "epsilon_steps": 10_000,
    "entropy_bonus": 0.0,
    "validation_sentences": 50,
    "validate_every": 4500,
    "envs_per_runner": 96,
    "cache_mb": 1024,
}

# Table 6.3, and one update on 32 transitions for every fourth step, as in the DQN paper.
_THESIS: Table = {
    "pacing": "thesis",
    "reward": "bleu",
    "trust_ratio": None,
    "steps": 7_500_000,
    "layers": (512, 64),
    "bottleneck": 0,
    "discount": 0.99,
    "reward_scale": 1.0,
    "optimizer": "rmsprop",
    "learning_rate": 2.5e-4,
    "anneal": False,
    "batch_size": 32,
    "replay_size": 1_000_000,
    "replay_ratio": 8.0,
    "double": False,
    "dueling": False,
    "target_update": 1000,
    "epsilon_start": 1.0,
    "epsilon_end": 0.1,
    "epsilon_steps": 200_000,
    "validate_every": 25_000,
}

POLICY_PRESETS: dict[str, dict[str, Table]] = {
    "default": {
        "dqn": {},
        "pg": {"learning_rate": 3e-3, "envs_per_runner": 128},
        "ppo": {"envs_per_runner": 128, "rollout_length": 32},
    },
    "pretrained": {
        "dqn": {**_PRETRAINED, "batch_size": 2048, "reward_scale": 30.0},
        "pg": {**_PRETRAINED, "batch_size": 4096},
    },
    "real": {
        "dqn": _REAL,
        "pg": {**_REAL, "learning_rate": 3e-3},
        "ppo": {**_REAL, "rollout_length": 32},
    },
    "onward": {"dqn": _ONWARD, "pg": _ONWARD, "ppo": {**_ONWARD, "rollout_length": 32}},
    "thesis": {
        "dqn": _THESIS,
        "pg": {**_THESIS, "envs_per_runner": 128},
        "ppo": {**_THESIS, "envs_per_runner": 128, "rollout_length": 32},
    },
}
