"""A made-up verb-final language, and tiny models for it.

The source is: subject, one to four objects, verb, one to four adverbs, "stop".
The target has the verb second, so a translator must wait there, and nowhere else.
"""

import contextlib
import json
import random
import subprocess
import sys
import time

import psutil
import torch

from simultrans.data.tokenizers import train_tokenizer
from simultrans.envs.passages import read_passages
from simultrans.live.formats.recognisers import stored_guesses
from simultrans.live.inputs import Input
from simultrans.models.layers import freeze
from simultrans.models.policy import PolicyNetwork, PolicyShape
from simultrans.nmt.native import native_model
from simultrans.offline.talks import read_talks
from simultrans.policies.features.observer import Observer
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.stability import Stability
from simultrans.trainers.translation.settings import NMTSettings
from simultrans.trainers.translation.supervised import new_network

SUBJECTS = {"ana": "ann", "bobu": "bob", "kimu": "kim", "leo": "lee", "mia": "may", "ozu": "otto"}
OBJECTS = {
    "pan": "bread",
    "mizu": "water",
    "hon": "books",
    "ki": "trees",
    "ito": "thread",
    "su": "nests",
}
VERBS = {
    "miru": "sees",
    "kau": "buys",
    "uru": "sells",
    "toru": "takes",
    "osu": "pushes",
    "hiku": "pulls",
}
ADVERBS = {
    "ima": "now",
    "mata": "again",
    "koko": "here",
    "yoku": "often",
    "sugu": "soon",
    "mo": "too",
}
WORDS = SUBJECTS | OBJECTS | VERBS | ADVERBS | {"stop": "end"}

NMT = {
    "dim": 48,
    "dropout": 0.0,
    "epochs": 6,
    "batch_tokens": 300,
    "learning_rate": 0.01,
    "max_wait": 4,
    "precision": "float32",
    "validation_sentences": 50,
}

DUAL = {
    "steps": 3200,
    "validate_every": 1600,
    "batch_size": 40,
    "backward_rate": 0.01,
    "forward_rate": 2e-4,
    "dropout": 0.0,
    "precision": "float32",
    "prefix_share": 0.2,
}
# Two ways to play the game that stored checkpoints still use.
AGAINST_GREEDY = {
    "start": "joint",
    "against_greedy": True,
    "prior": 0.5,
    "forward_share": 1.0,
}
UNBIASED = {
    "search": "sample",
    "forward_share": 1.0,
    "overlap": False,
    "reconstruct_from": "all",
    "per_token": True,
}
_RIVAL = {
    "dropout": 0.0,
    "batch_tokens": 300,
    "learning_rate": 0.01,
    "precision": "float32",
    "prefix_share": 0.2,
}
DUAL_RECIPE = {
    "pair": "vf-en",
    "parallel_pairs": 120,
    "prepare": {"vocabulary": 500},
    "nmt": NMT | {"epochs": 12, "validate_epochs": 12, "batch_tokens": 150, "prefix_share": 0.2},
    "lm": {"dim": 32, "epochs": 3, "batch_tokens": 300, "precision": "float32", "dropout": 0.0},
    "systems": {
        "continued": _RIVAL | {"epochs": 2},
        "pseudo": _RIVAL | {"epochs": 2},
        "joint": _RIVAL | {"rounds": 2, "epochs": 1},
        "dual": DUAL,
    },
    "evaluate": {"policies": ["wait-k:2", "wait-k:5"]},
}

ARCHITECTURES = {
    "gru": {},
    "gru-one-layer": {"decoder_layers": 1, "embedding_dim": 24},
    "gru-bidirectional": {"bidirectional": True},
    "transformer": {"architecture": "transformer"},
    "transformer-bidirectional": {"architecture": "transformer", "bidirectional": True},
}


def pairs(count, seed):
    rng, result = random.Random(seed), []
    for _ in range(count):
        subject, verb = rng.choice(list(SUBJECTS)), rng.choice(list(VERBS))
        objects = rng.sample(list(OBJECTS), rng.randint(1, 4))
        adverbs = [*rng.sample(list(ADVERBS), rng.randint(1, 4)), "stop"]
        target = [WORDS[word] for word in (subject, verb, *objects, *adverbs)]
        result.append((" ".join([subject, *objects, verb, *adverbs]), " ".join(target)))
    return result


def write_pairs(folder, name, rows):
    paths = [folder / f"{name}.{language}" for language in ("vf", "en")]
    for path, side in zip(paths, zip(*rows, strict=True), strict=True):
        path.write_text("\n".join(side) + "\n", encoding="utf-8")
    return paths


def write_talks(folder, count, seed):
    """Talks of four sentences, and the guesses of a recogniser that gets half of its newest words
    wrong at first, and knows when it may have."""
    rng, segments, rows = random.Random(seed), [], pairs(4 * count, seed)
    (folder / "guesses").mkdir(parents=True)
    for talk in range(count):
        inputs, now = [], 0.0
        for source, _ in rows[4 * talk :][:4]:
            words = source.split()
            segments.append({"wav": f"{talk}.wav", "offset": now, "duration": 0.4 * len(words)})
            for before, word in zip(["", *words], words, strict=False):
                kind = next((k for k in (SUBJECTS, OBJECTS, VERBS, ADVERBS) if word in k), [word])
                now, sure = now + 0.4, rng.random() < 0.5
                stability = Stability((0.99 if sure else 0.3,))
                draft = word if sure else rng.choice(list(kind))
                inputs.append(Input(before, now, start=now - 0.4, draft=draft, stability=stability))
            closing = Stability((0.99,), 0.2, ".")
            inputs.append(Input("", now + 0.2, start=now - 0.4, draft="stop", stability=closing))
            inputs.append(Input("stop", now + 0.7, True, start=now - 0.4, draft=""))
            now += 1
        (folder / "guesses" / f"{talk}.jsonl").write_text(stored_guesses(inputs, "made up"))
    (folder / "talks.yaml").write_text(json.dumps(segments))
    write_pairs(folder, "talks", rows)
    return folder


def untrained_model(architecture, seed=0):
    """Random weights over a vocabulary so small that words take several tokens."""
    source, target = (
        train_tokenizer("sentencepiece", language, "word", False, 310, dict.fromkeys(words, 5))
        for language, words in (("vf", WORDS), ("en", WORDS.values()))
    )
    torch.manual_seed(seed)
    settings = NMTSettings(dim=32, feed_forward=32, encoder_layers=2, **ARCHITECTURES[architecture])
    network = new_network(settings, len(source.pieces), len(target.pieces))
    with torch.no_grad():
        for name, weights in network.named_parameters():
            if weights.dim() > 1 and "embedding" not in name:
                weights.mul_(3)  # So that the source and the path matter to the output.
        network.head.bias[4:260] = -20  # Spare the tests endless words of raw bytes.
        network.head.bias[[p.startswith("▁") for p in target.pieces]] += 2.5
    freeze(network)
    return native_model(network, source, target, architecture, f"{architecture}-{seed}")


def erratic_policy(info, pacing="read-write"):
    """Random weights, large enough that every observation matters to the action."""
    observer = Observer(info, "both", phrases=True)
    sizes = {"vector_size": observer.vector_size, "scalar_size": observer.scalar_size}
    torch.manual_seed(1)
    network = PolicyNetwork(PolicyShape(**sizes, actions=3, layers=()))
    with torch.no_grad():
        network.scores.weight.normal_()
        network.scores.bias[0] += 6
    return LearnedPolicy(network, observer, pacing, "dqn")


def assignments(values):
    return [f"{key}={value}" for key, value in values.items()]


def survivors(processes):
    """Those still running after a while. A zombie has ended, whether or not anyone reaps it."""

    def running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 60
    while (processes := list(filter(running, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    return processes


def command(*arguments):
    return [sys.executable, "-m", "simultrans", *map(str, arguments)]


def run_process(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, timeout=600, **options)


def passages(folder, info):
    return read_passages(
        read_talks(folder / "talks.yaml", folder / "talks.vf"), folder / "guesses", info
    )
