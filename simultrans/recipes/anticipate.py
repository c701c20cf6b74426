"""`anticipate`: label sentences on the cluster, fit an open ending to them, and store it."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from simultrans.cluster.session import ray_session
from simultrans.data.sentences import Sentences
from simultrans.envs import passages as spoken
from simultrans.envs.labels import Arrival
from simultrans.errors import UserError
from simultrans.files import ENDING, read_versioned
from simultrans.models.hardware import best_device
from simultrans.nmt.endings import save_ending
from simultrans.nmt.interface import SERVER_TIMEOUT
from simultrans.nmt.loading import open_model
from simultrans.nmt.model import TranslationModel
from simultrans.nmt.translator import DEFAULT_CACHE_MB, LocalTranslator
from simultrans.progress import say
from simultrans.runs import open_step
from simultrans.trainers import shards
from simultrans.trainers.ending.fit import Fitting, open_prefixes
from simultrans.trainers.ending.labels import Labels, label
from simultrans.trainers.ending.settings import EndingSettings

_SHARD = 64  # Sentences.
_LONGEST = 60  # In units. A longer sentence costs much, and is rare in speech.
_LEAST_SENTENCES = 10


def open_translator(model: str, pair: str | None, prompt: str | None) -> TranslationModel:
    if Path(model, ENDING).is_file():
        raise UserError(f"{model} is an ending. Give the model that it was learnt for.")
    opened = open_model(model, pair, prompt)
    if not opened.pretrained:
        raise UserError(f"{model} was trained here, on prefixes, and needs no ending.")
    return opened


def anticipate(
    name: str,
    model: TranslationModel,
    text: Sentences,
    passages: Sequence[spoken.Passage],
    settings: EndingSettings,
    out: Path,
    address: str | None = None,
) -> dict[str, Any]:
    """Returns the record of its training. `name` is what `model` was opened by."""
    info = model.info
    lines = text.split_sources(info.source_unit)
    sources = _usable([Arrival.of_text(words) for words in lines])[: settings.sentences]
    if len(sources) < _LEAST_SENTENCES:
        raise UserError(
            f"{text.origin} has {len(sources)} sentences of 2 to {_LONGEST} words, and at least "
            f"{_LEAST_SENTENCES} are needed. A few thousand are best."
        )
    data = {"model": info.fingerprint, "text": text.digest()}
    data |= {"talks": spoken.digest(passages)} if passages else {}
    work = out / "unfinished"
    with open_step(out, "ending", settings.model_dump(), data):
        if not (out / ENDING).exists():
            if passages:
                live = spoken.listening_session(LocalTranslator(model))
                sources += _usable([s for each in passages for s in spoken.sources(live, each)])
            labels = _label(name, model, [s.final for s in sources], settings, work, address)
            placed = replace(model, network=model.network.to(best_device()).float())
            fitting = Fitting(placed, sources, labels, settings)
            fitting.train(work / "checkpoint.pt")
            training = {"settings": settings.model_dump(), "sentences": len(sources)}
            training["divergence"] = fitting.validate()
            save_ending(fitting.ending, out, name, info, training)
        shutil.rmtree(work, ignore_errors=True)
    return read_versioned(out / ENDING, "ending")["training"]


def _usable(sources: Sequence[Arrival]) -> list[Arrival]:
    return [each for each in sources if len(each.final) <= _LONGEST and open_prefixes(each)]


def _label(
    name: str,
    model: TranslationModel,
    sources: Sequence[tuple[str, ...]],
    settings: EndingSettings,
    work: Path,
    address: str | None,
) -> Labels:
    if (whole := work / "labels.safetensors").exists():
        return Labels.load(whole)
    say("Starting Ray and the NMT servers.")
    with ray_session(address):
        from simultrans.nmt.server import serve, servers_that_fit

        fitting = servers_that_fit(name, DEFAULT_CACHE_MB)
        servers = settings.servers or max(min(fitting, len(sources) // (4 * _SHARD)), 1)
        info = model.info
        options: dict[str, Any] = {"prompt": info.prompt, "precision": "auto", "servers": servers}
        with serve(name, info.pair, **options) as server:
            labellers = shards.on_servers(label, server, _SHARD * SERVER_TIMEOUT)
            labels = shards.labelled(Labels, labellers, sources, _SHARD, work, info.fingerprint)
    labels.save(whole)
    return labels
