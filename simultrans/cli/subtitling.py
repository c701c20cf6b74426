"""`subtitle`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simultrans.cli import options
from simultrans.config import MAX_BEAM
from simultrans.errors import UserError

if TYPE_CHECKING:
    from simultrans.live.segmentation.sentences import Sentence
    from simultrans.offline.subtitles.document import Document
    from simultrans.offline.subtitles.sentences import WholeTranslator
    from simultrans.speech.words import HeardWord

_BATCH = 16  # Sentences between two reports of progress.
_SILENCE_SECONDS = 3.0  # Between two words' starts. No sentence spans it.


def subtitle(
    file: Annotated[Path, options.file_argument("FILE", "A recording, with --asr, or subtitles.")],
    out: Annotated[
        Path,
        typer.Option(help="A .srt, .vtt, .ass or .ttml file. Several pairs add their languages."),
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
    if not (model or asr):
        raise UserError("Give --model to translate, --asr to recognise speech, or both.")
    if not file.is_file():
        raise UserError(f"{file} is not a file. Check the path.")
    options.check_speech(asr, track=track)

    from simultrans.data import units
    from simultrans.data.languages import parse_language, parse_pair, short_tag
    from simultrans.files import write_text
    from simultrans.live.segmentation.recurrent import RecurrentSegmenter
    from simultrans.live.segmentation.sentences import Segmentation
    from simultrans.live.source import Source
    from simultrans.live.text.context import read_context, recogniser_prompt
    from simultrans.live.text.glossary import read_glossaries
    from simultrans.nmt.loading import Model
    from simultrans.nmt.search.searcher import Searcher
    from simultrans.nmt.translator import LocalTranslator
    from simultrans.offline.subtitles import rewriting, timing
    from simultrans.offline.subtitles.document import WRITTEN, Document
    from simultrans.offline.subtitles.sentences import whole_translator
    from simultrans.progress import say
    from simultrans.web.directions import directions

    if out.suffix.lower() not in WRITTEN:
        raise UserError(f"--out must end in one of {', '.join(WRITTEN)}.")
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
    if taken := [path for path in paths if path != out and path.exists()]:
        raise UserError(
            f"{taken[0]} exists, and would be replaced. Move it, or give another --out."
        )
    unit = models[0].info.source_unit if models else units.unit_of(spoken)
    glossaries, warning = (
        read_glossaries(glossary, spoken, targets, unit, encoding)
        if glossary and pairs
        else ({}, "")
    )
    if warning:
        say(f"Warning: {warning}")

    terms = tuple(glossaries.values())
    style = RecurrentSegmenter.shipped(spoken)
    segmentation = Segmentation(spoken, unit, True, style, None, terms)
    if asr:
        heard = _recognise(file, asr, spoken, track, recogniser_prompt(about, terms), verbatim)
        speech = timing.sentences_of(heard, Source(segmentation, _SILENCE_SECONDS))
        if not speech:
            raise UserError(f"No speech was heard in {file}.")
    else:
        document = _read(file, encoding)

    def translator(number: int) -> "WholeTranslator":
        """It lets go of the model before, so that one at a time is in memory."""
        placed = models.pop(0).translator("auto", simultaneous=False)
        search = None
        if reverse or (isinstance(placed, LocalTranslator) and not placed.model.codec.chat):
            search = Searcher(searches[number], placed, wanted[number][0], True)
        own = glossaries.get(targets[number])
        translate = whole_translator(placed, own, about, verbatim, style, search)
        return partial(_in_batches, translate, targets[number])

    for number, path in enumerate(paths):
        if not asr:
            source = Source(segmentation, 0)
            result = rewriting.translated(document, source, translator(number), targets[number])
        else:
            sentences = [sentence for sentence, _ in speech]
            texts = translator(number)(sentences) if pairs else [""] * len(speech)
            written = targets[number] if pairs else spoken
            passages = [
                timing.TimedTranslation(
                    text or units.join(s.words, unit), written, s.words, s.times, end
                )
                for text, (s, end) in zip(texts, speech, strict=True)
            ]
            result = Document.of_cues(timing.cues_over_speech(passages))
        write_text(path, result.text(out.suffix))
        print(path)


def _in_batches(
    translate: "WholeTranslator", language: str, sentences: Sequence["Sentence"]
) -> list[str]:
    """A sentence that comes again, as in a sign's layers, is translated once."""
    from simultrans.progress import progress_bar

    first = {sentence.words: sentence for sentence in sentences}
    different = list(first.values())
    texts: list[str] = []
    with progress_bar(f"Translating into {language}", len(different)) as show:
        for start in range(0, len(different), _BATCH):
            show(start, "")
            texts += translate(different[start : start + _BATCH])
    found = dict(zip(first, texts, strict=True))
    return [found[sentence.words] for sentence in sentences]


def _read(file: Path, encoding: str) -> "Document":
    from simultrans.data.text import NotText
    from simultrans.offline.subtitles.document import Document

    try:
        document = Document.read(file, encoding)
    except NotText as error:
        raise UserError(f"{error} If it is a recording, add --asr.") from None
    if not any(document.markup.plain(event.text) for event in document.file.get_text_events()):
        raise UserError(f"No words were found in {file}.")
    return document


def _recognise(
    file: Path, asr: str, language: str, track: int | None, context: str, verbatim: bool
) -> list["HeardWord"]:
    from simultrans.progress import progress_bar
    from simultrans.speech.audio import duration, read_audio
    from simultrans.speech.offline import transcribe
    from simultrans.speech.recogniser import load_recogniser

    recogniser = load_recogniser(asr, verbatim=verbatim)
    words = []
    with progress_bar("Recognising", round(duration(file))) as show:
        for word in transcribe(recogniser, read_audio(file, language, track), language, context):
            show(int(word.time), "seconds")
            words.append(word)
    return words
