"""Which model and prompt serve each language pair."""

from collections.abc import Sequence

from simultrans.errors import UserError

Direction = tuple[str, str | None, str | None]


def directions(
    models: Sequence[str], pairs: Sequence[str], prompts: Sequence[str]
) -> list[Direction]:
    """One model may serve all the pairs. A prompt names its languages, so each pair has its own."""
    count = len(pairs) or len(models)
    if len(models) not in (1, count) or len(prompts) not in (0, count):
        raise UserError(
            "Give --model once, or once for each --pair, and --prompt for every pair or for none."
        )
    return [
        (models[i % len(models)], pairs[i] if pairs else None, prompts[i] if prompts else None)
        for i in range(count)
    ]
