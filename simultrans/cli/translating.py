"""`translate`."""

import json
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from simultrans.cli import options
from simultrans.errors import UserError


class Format(StrEnum):
    TEXT = "text"
    JSONL = "jsonl"


def translate(
    model: options.Model,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="One sentence a line. Default: standard input."),
    ] = None,
    pair: options.Pair = None,
    policy: Annotated[str, typer.Option(help=options.POLICY_HELP)] = "batch",
    format: Annotated[
        Format, typer.Option(help="A line for each input line, or a JSON object for each word.")
    ] = Format.TEXT,
    beam: Annotated[int, typer.Option(min=1, help="The beam's width. Batch policy only.")] = 1,
    temperature: Annotated[
        float, typer.Option(min=0, help="Above 0, sample. Batch policy only.")
    ] = 0.0,
    seed: Annotated[int, typer.Option(min=0, help="For sampling and the random policy.")] = 0,
) -> None:
    """Translate text word by word under a policy."""
    from simultrans.data import units
    from simultrans.data.text import name_of, read_lines

    searches = beam > 1 or temperature > 0
    if searches and (policy != "batch" or (beam > 1 and temperature > 0)):
        raise UserError("Give --beam or --temperature, not both, and only with --policy batch.")
    path = None if file is None or str(file) == "-" else file
    typed = path is None and sys.stdin.isatty() and not searches
    lines = read_lines(path) if typed else list(read_lines(path))

    from simultrans.nmt.loading import load_translator
    from simultrans.nmt.search import translate_whole
    from simultrans.progress import say
    from simultrans.streaming.driver import BATCH, drive
    from simultrans.streaming.learned import LearnedPolicy
    from simultrans.streaming.specs import load_policy

    chosen, translator = load_policy(policy, seed), load_translator(model, pair)
    info = translator.info
    if isinstance(chosen, LearnedPolicy):
        chosen.check_translator(info, policy)
    sources: Iterable[list[str]] = (
        units.split_sentence(line, info.source_unit, f"{name_of(path)}, line {number}")
        for number, line in enumerate(lines, 1)
    )
    if typed:
        say("Type a sentence and press Enter. Ctrl-D ends.")
    else:
        sources = list(sources)  # A bad line is refused before any work is done.

    results: Iterable[tuple[list[str], list[int]]]
    if searches:
        whole = translate_whole(translator.model, list(lines), beam, temperature, seed)
        split = [units.split(text, info.target_unit) for text in whole]
        results = ((w, [len(s)] * len(w)) for w, s in zip(split, sources, strict=True))
    else:
        machines = drive(translator, chosen, sources, batch=1 if typed else BATCH)
        results = ((machine.words, machine.delays) for machine in machines)
    for line, (words, delays) in enumerate(results):
        if format == Format.TEXT:
            print(units.join(words, info.target_unit))
        else:
            for word, read in zip(words, delays, strict=True):
                fields = {"line": line, "word": units.join([word], info.target_unit), "read": read}
                print(json.dumps(fields, ensure_ascii=False))
        sys.stdout.flush()
