"""`subtitle`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simultrans.cli import options
from simultrans.config import MAX_BEAM
from simultrans.errors import UserError

if TYPE_CHECKING:
    from simultrans.data.units import Unit
    from simultrans.live.formats.captions import Cue
    from simultrans.live.inputs import Input

_KINDS = (".srt", ".vtt")
_BATCH = 16  # Sentences between two reports of progress.
_SILENCE_SECONDS = 3.0  # Between two words' starts, or two cues. No sentence spans it.


def subtitle(
    file: Annotated[Path, options.file_argument("FILE", "A recording, with --asr, or subtitles.")],
    out: Annotated[
        Path,
        typer.Option(help="A .srt or .vtt file. For several pairs, each language's code is added."),
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(help="One for all pairs, or one for each. Or none, with --asr."),
    ] = None,
    pair: Annotated[
        list[str] | None, typer.Option(help="Repeatable: source and target, as in en-de.")
    ] = None,
    prompt: Annotated[
        list[str] | None, typer.Option(help="For a model with no language tags. One for each pair.")
    ] = None,
    asr: options.Recogniser = None,
    language: Annotated[str, typer.Option(help="With no --model: the language spoken.")] = "en",
    context: options.Context = None,
    track: Annotated[
        int | None, typer.Option(min=1, help="For --asr: which sound track, counted from 1.")
    ] = None,
    glossary: options.GlossaryFile = None,
    verbatim: options.Verbatim = False,
    encoding: options.Encoding = "utf-8",
    beam: Annotated[
        int, typer.Option(min=1, max=MAX_BEAM, help="The beam's width. Chat models take none.")
    ] = 4,
    reverse: Annotated[
        list[str] | None,
        typer.Option(
            help="A model that translates back, and so chooses among the beam. One for each pair."
        ),
    ] = None,
    reverse_prompt: Annotated[
        list[str] | None, typer.Option(help="As --prompt, for --reverse.")
    ] = None,
    lm: Annotated[
        list[str] | None, typer.Option(help="With --reverse: a language model of each target.")
    ] = None,
) -> None:
    """Make subtitles to publish, from a recording or from subtitles, in whole sentences."""
    if out.suffix.lower() not in _KINDS:
        raise UserError(f"--out must end in {' or '.join(_KINDS)}.")
    if not (model or asr):
        raise UserError("Give --model to translate, --asr to recognise speech, or both.")
    if not file.is_file():
        raise UserError(f"{file} is not a file. Check the path.")
    options.check_speech(asr, track=track)

    from simultrans.data import units
    from simultrans.data.languages import parse_language, parse_pair, short_tag
    from simultrans.files import write_text
    from simultrans.live.formats.captions import render
    from simultrans.live.inputs import Input
    from simultrans.live.segmentation.recurrent import RecurrentSegmenter
    from simultrans.live.segmentation.sentences import Segmentation
    from simultrans.live.source import Source
    from simultrans.live.text.context import read_context, recogniser_prompt
    from simultrans.live.text.glossary import read_glossaries
    from simultrans.nmt.loading import Model
    from simultrans.nmt.search.searcher import Searcher
    from simultrans.nmt.translator import LocalTranslator
    from simultrans.offline import subtitling
    from simultrans.progress import progress_bar, say
    from simultrans.web.directions import directions

    wanted = directions(list(map(options.model_name, model or ())), pair or [], prompt or [])
    judges = reverse or [], reverse_prompt or [], lm or []
    if any(len(each) not in (0, len(wanted)) for each in judges):
        raise UserError("Give --reverse, --reverse-prompt and --lm once for each --pair, or never.")
    given = zip(*(each or [""] * len(wanted) for each in judges), strict=True)
    searches = [options.search(beam, a or None, b or None, c or None) for a, b, c in given]
    models = [Model(*direction) for direction in wanted]
    about = read_context(context, encoding)
    options.check_context(context, asr or any(each.info.takes_background for each in models))
    pairs = [tuple(map(short_tag, parse_pair(each.info.pair))) for each in models]
    spoken = pairs[0][0] if pairs else short_tag(parse_language(language))
    if len({target for source, target in pairs if source == spoken}) < len(pairs):
        raise UserError("Every --pair must have the same source, and a target of its own.")
    targets = [target for _, target in pairs]
    paths = [out.with_suffix(f".{tag}{out.suffix}") for tag in targets] if pairs[1:] else [out]
    if any(path.exists() and path.samefile(file) for path in paths):
        raise UserError(f"--out would overwrite {file}. Give another name.")
    unit = models[0].info.source_unit if models else units.unit_of(spoken)
    glossaries, warning = (
        read_glossaries(glossary, spoken, targets, unit, encoding)
        if glossary and pairs
        else ({}, "")
    )
    if warning:
        say(f"Warning: {warning}")

    terms = tuple(glossaries.values())
    cues = [] if asr else _read_cues(file, unit, encoding)
    turns = list(subtitling.turns_of(cues))
    inputs = (
        _recognise(file, asr, spoken, track, recogniser_prompt(about, terms))
        if asr
        else subtitling.inputs_of(cues, turns, _SILENCE_SECONDS)
    )
    style = RecurrentSegmenter.shipped(spoken)
    source = Source(
        Segmentation(spoken, unit, True, style, None, terms), _SILENCE_SECONDS if asr else 0
    )
    taken = (
        sentence for given in (*inputs, Input("", end=True)) for sentence in source.take(given)
    )
    sentences = [sentence for sentence in taken if sentence.ended and sentence.words]
    if not sentences:
        raise UserError(f"No {'speech was heard' if asr else 'words were found'} in {file}.")

    for number, path in enumerate(paths):
        texts = [units.join(sentence.words, unit) for sentence in sentences]
        if models:
            translator = models.pop(0).translator("auto", simultaneous=False)
            search = None
            if reverse or (
                isinstance(translator, LocalTranslator) and not translator.model.codec.chat
            ):
                search = Searcher(searches[number], translator, wanted[number][0], True)
            own = glossaries.get(targets[number])
            translate = subtitling.whole_translator(translator, own, about, verbatim, style, search)
            texts = []
            with progress_bar(f"Translating into {targets[number]}", len(sentences)) as show:
                for first in range(0, len(sentences), _BATCH):
                    show(first, "")
                    texts += translate(sentences[first : first + _BATCH])
        written = targets[number] if targets else spoken
        passages = [
            subtitling.TimedTranslation(
                text or units.join(s.words, unit), written, s.words, s.times
            )
            for text, s in zip(texts, sentences, strict=True)
        ]
        laid = (
            subtitling.cues_over_speech(passages)
            if asr
            else subtitling.cues_in_place(cues, turns, passages)
        )
        write_text(path, render(out.suffix.lower()[1:], laid))
        print(path)


def _read_cues(file: Path, unit: "Unit", encoding: str) -> list["Cue"]:
    from simultrans.data.text import NotText, read_pieces
    from simultrans.live.formats.subtitles import read_cues

    try:
        return read_cues(str(file), read_pieces(file, encoding), unit)
    except NotText as error:
        raise UserError(f"{error} If it is a recording, add --asr openai/whisper-base.") from None


def _recognise(
    file: Path, asr: str, language: str, track: int | None, context: str
) -> list["Input"]:
    from simultrans.live.inputs import Input
    from simultrans.progress import progress_bar
    from simultrans.speech.audio import duration, read_audio
    from simultrans.speech.offline import transcribe
    from simultrans.speech.whisper import Whisper

    whisper = Whisper(asr)
    inputs = []
    with progress_bar("Recognising", round(duration(file))) as show:
        for word in transcribe(whisper, read_audio(file, language, track), language, context):
            show(int(word.time), "seconds")
            inputs.append(Input(word.text, word.time, start=word.time))
    return inputs
