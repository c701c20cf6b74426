"""Text of the toy language, and settings with which a policy learns it in seconds."""

import toy

from simultrans.data.sentences import Sentences
from simultrans.policies.specs import load_policy
from simultrans.runs import RunPaths
from simultrans.trainers.policy.settings import policy_settings
from simultrans.trainers.policy.train import train_policy

TRAIN, VALID, TEST = (
    Sentences.of(*zip(*toy.pairs(size, seed), strict=True))
    for seed, size in ((10, 150), (11, 30), (12, 60))
)


SOURCES = [source.split() for source in TEST.sources]


QUICK = {
    "env_runners": 0,
    "envs_per_runner": 64,
    "batch_size": 256,
    "steps": 16_000,
    "validate_every": 4000,
    "learning_starts": 500,
    "epsilon_steps": 6000,
    "target_update": 256,
    "layers": (64,),
    "learning_rate": 0.005,
    "warm_start": 0,
}


def train(server, run, train=TRAIN, **values):
    settings = policy_settings(QUICK | values)
    paths = RunPaths(run, settings.learner, f"policies/{settings.learner}")
    train_policy(settings, server, train, VALID, paths)
    return load_policy(str(paths.result), trust_code=bool(settings.own_classes))


ON_GRID = {"preset": "pretrained", "dense_sentences": 100, "dense_start": "scratch"}


ON_GRID |= {"steps": 500_000, "validate_every": 500_000, "envs_per_runner": 512, "batch_size": 1024}


ON_GRID |= {"target_update": 4096, "epsilon_steps": 250_000, "validation_sentences": 16}
