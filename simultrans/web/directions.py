"""Which model and prompt serve each language pair."""

from collections.abc import Sequence

import torch

from simultrans.data.languages import parse_language, parse_pair, short_tag
from simultrans.errors import UserError
from simultrans.nmt.interface import PlacedTranslator
from simultrans.nmt.loading import Model
from simultrans.nmt.translator import LocalTranslator

Direction = tuple[str, str | None, str | None]


def directions(
    models: Sequence[str], pairs: Sequence[str], prompts: Sequence[str]
) -> list[Direction]:
    """One model may serve all the pairs. A prompt names its languages, so each pair has its own."""
    count = len(pairs) or len(models)
    if pairs and not models:
        raise UserError("--pair needs a --model. To caption speech with none, give --language.")
    if len(models) not in (1, count) or len(prompts) not in (0, count):
        raise UserError(
            "Give --model once, or once for each --pair, and --prompt for every pair or for none."
        )
    return [
        (models[i % len(models)], pairs[i] if pairs else None, prompts[i] if prompts else None)
        for i in range(count)
    ]


def languages(pairs: Sequence[str], spoken: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those that a room may be spoken in, and those that it is translated into. With several of
    the first, each is also one of the second."""
    sides = [[short_tag(side) for side in parse_pair(pair)] for pair in pairs]
    others = [short_tag(parse_language(name)) for name in spoken]
    sources = list(dict.fromkeys([source for source, _ in sides] + others)) or ["en"]
    targets = [target for _, target in sides]
    if len(sources) > 1:
        targets += sources
    return sources, list(dict.fromkeys(targets))


def load_directions(
    wanted: Sequence[Direction], precision: str, cache_mb: float, device: torch.device | None = None
) -> list[PlacedTranslator]:
    """Those of one model share its weights. A model server that is away is not waited for, as the
    scheduler has other work."""
    first: dict[str, Model] = {}
    translators: list[PlacedTranslator] = []
    for name, pair, prompt in wanted:
        model = Model(name, pair, prompt)
        translator = model.translator(precision, True, device, cache_mb, first.get(name))
        if not isinstance(translator, LocalTranslator):
            translator.endpoint.patient = False
        first.setdefault(name, model)
        translators.append(translator)
    return translators
