"""A made-up verb-final language, and tiny models for it.

The source is: subject, one to four objects, verb, one to four adverbs, "stop".
The target has the verb second, so a translator must wait there, and nowhere else.
"""

import random
import subprocess
import sys

import torch

from simultrans.data.tokenizers import train_tokenizer
from simultrans.models.layers import freeze
from simultrans.nmt.model import native_model
from simultrans.trainers.nmt_settings import NMTSettings
from simultrans.trainers.supervised import new_network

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


def command(*arguments):
    return [sys.executable, "-m", "simultrans", *map(str, arguments)]


def run_process(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, timeout=600, **options)
