"""`translate` and `dial`."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simultrans.cli import options
from simultrans.config import MAX_SEED
from simultrans.errors import UserError
from simultrans.nmt.search.settings import Search

if TYPE_CHECKING:
    from simultrans.cli.recording import Recording


class OutputFormat(StrEnum):
    TEXT = "text"
    JSONL = "jsonl"
    VTT = "vtt"
    SRT = "srt"


class InputFormat(StrEnum):
    AUTO = "auto"
    TEXT = "text"
    JSONL = "jsonl"
    SUBTITLES = "subtitles"


class LagMetric(StrEnum):
    LAAL = "LAAL"
    DAL = "DAL"


def dial(
    run: Annotated[Path, options.file_argument("DIR", "A run, a sweep or a folder of policies.")],
    lag: Annotated[float, typer.Option(help="The most lag that will do, in source words.")],
    metric: Annotated[LagMetric, typer.Option(help="How lag is measured.")] = LagMetric.LAAL,
) -> None:
    """Print the policy that validation says is best at or under a lag."""
    from simultrans.cluster.storage import shown

    print(shown(_dialled(run, lag, metric)))


def _dialled(run: Path, lag: float, metric: LagMetric = LagMetric.LAAL) -> Path:
    from simultrans.policies.dial import policy_for_lag
    from simultrans.progress import say

    choice = policy_for_lag(run, lag, "DAL" if metric == LagMetric.DAL else "LAAL")
    say(f"{choice.folder.name}: {choice.bleu:.1f} at {metric} {choice.lag:.2f} on validation text.")
    return choice.folder


def translate(
    model: options.Model,
    file: Annotated[
        Path | None,
        options.file_argument("[FILE]", "The source text or recording. Default: standard input."),
    ] = None,
    pair: options.Pair = None,
    prompt: options.Prompt = None,
    glossary: options.GlossaryFile = None,
    verbatim: options.Verbatim = False,
    policy: Annotated[
        str | None,
        typer.Option(
            help=f"{options.POLICY_HELP} Default: batch, auto for a stream, or auto:3 with --asr."
        ),
    ] = None,
    trust_code: options.TrustCode = False,
    lag: Annotated[
        float | None,
        typer.Option(help="With a run as --policy: take its best at or under this LAAL."),
    ] = None,
    format: Annotated[
        OutputFormat,
        typer.Option(help="A line for each sentence, an object for each word, or captions."),
    ] = OutputFormat.TEXT,
    stream: Annotated[
        bool, typer.Option("--stream", help="Read words as they arrive, with no need for newlines.")
    ] = False,
    asr: options.Recogniser = None,
    context: options.Context = None,
    track: Annotated[
        int | None, typer.Option(min=1, help="For --asr: which sound track, counted from 1.")
    ] = None,
    full_window: options.FullWindow = False,
    input: Annotated[
        InputFormat, typer.Option(help="Stream: plain words, a recogniser's JSON, or subtitles.")
    ] = InputFormat.AUTO,
    show_source: Annotated[
        bool, typer.Option("--show-source", help="Captions: put the source above the translation.")
    ] = False,
    segment: Annotated[
        bool, typer.Option(help="Stream: find the ends of sentences, or leave that to newlines.")
    ] = True,
    sentences: Annotated[
        Path | None, options.file_option("Stream: source sentences to learn their ends from.")
    ] = None,
    max_words: Annotated[
        int | None,
        typer.Option(min=1, help="Stream: the longest unpunctuated sentence. Default: 30."),
    ] = None,
    max_lag: Annotated[
        int | None, typer.Option(min=1, help="Stream: commit rather than lag more. Default: 16.")
    ] = None,
    silence: Annotated[
        float,
        typer.Option(min=0, help="Stream: seconds of silence that end a sentence; 0 for none."),
    ] = 2.0,
    precision: Annotated[str, typer.Option(help=options.PRECISION_HELP)] = "auto",
    encoding: options.Encoding = "utf-8",
    beam: options.Beam = None,
    reverse: options.Reverse = None,
    reverse_prompt: options.ReversePrompt = None,
    lm: options.LanguageModel = None,
    temperature: Annotated[
        float, typer.Option(min=0, help="Above 0, sample. Batch policy only.")
    ] = 0.0,
    seed: Annotated[
        int, typer.Option(min=0, max=MAX_SEED, help="For sampling and the random policy.")
    ] = 0,
) -> None:
    """Translate text, or a live stream, word by word under a policy."""
    how = options.search(beam, reverse, reverse_prompt, lm, temperature, seed)
    if asr and input != InputFormat.AUTO:
        raise UserError("--asr reads audio, and --input names a format of text. Give one of them.")
    options.check_speech(asr, track=track, full_window=full_window)
    stream = stream or asr is not None
    live = stream or format in (OutputFormat.VTT, OutputFormat.SRT)
    from simultrans.policies.dial import live_default, spec_for_lag

    default = live_default(asr is not None and lag is None) if stream else "batch"
    policy = options.local_name(policy or default)
    if not how.is_greedy and (policy != "batch" or live):
        raise UserError(
            "Give --beam, --temperature or --reverse only with --policy batch, for lines of text "
            "or JSON."
        )
    if not live and (
        sentences or max_words or max_lag or input not in (InputFormat.AUTO, InputFormat.TEXT)
    ):
        raise UserError("--input, --sentences, --max-words and --max-lag need --stream.")
    if show_source and format not in (OutputFormat.VTT, OutputFormat.SRT):
        raise UserError("--show-source is for captions. Add --format vtt or srt.")
    if lag is not None:
        policy = spec_for_lag(policy, lag) or str(_dialled(Path(policy), lag))
    path = None if file is None or str(file) == "-" else file
    loading: dict[str, Any] = {"prompt": prompt, "precision": precision, "trust_code": trust_code}
    if not live:
        return _translate_lines(
            model, pair, policy, path, format, loading, glossary, context, verbatim, how, encoding
        )
    settings: dict[str, Any] = {"max_lag": max_lag, "max_words": max_words, "sentences": sentences}
    settings |= {"segment": segment, "seed": seed, "silence": silence, **loading}
    settings |= {"model": model, "policy": policy, "pair": pair, "glossary": glossary}
    if path is not None and not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    recording = None
    if asr:
        from simultrans.cli.recording import Recording

        recording = Recording(path, asr, track, full_window, verbatim)
    settings |= {"verbatim": verbatim, "encoding": encoding}
    _translate_live(settings, path, input, recording, context, format, show_source, stream)


def _translate_live(
    settings: dict[str, Any],
    path: Path | None,
    input: InputFormat,
    recording: "Recording | None",
    context: Path | None,
    format: OutputFormat,
    show_source: bool,
    stream: bool,
) -> None:
    from simultrans.cli import streaming, writers
    from simultrans.data import units
    from simultrans.data.languages import language_code, parse_pair
    from simultrans.data.text import name_of
    from simultrans.live.session import LiveTranslator
    from simultrans.live.text.context import read_context, recogniser_prompt
    from simultrans.models.hardware import live_threads
    from simultrans.progress import say

    typed = path is None and sys.stdin.isatty()
    about = read_context(context, settings["encoding"])
    # First, so that no word's time is missed.
    listener = recording or streaming.Listener(path, settings["silence"], settings["encoding"])
    live = LiveTranslator(**settings, context=about)
    options.check_context(context, recording or live.takes_context)
    source_gap = units.gap(live.source_unit)
    gap = units.gap(live.target_unit)
    writer: writers.Writer
    if format == OutputFormat.JSONL:
        writer = writers.JSONWriter()
    elif format != OutputFormat.TEXT:
        writer = writers.CaptionWriter(
            format.value,
            gap,
            language_code(parse_pair(live.pair)[1]),
            source_gap if show_source else None,
            stream,
        )
    else:
        shows = sys.stdout.isatty()
        if typed:
            say("Type, and press Enter to send. Ctrl-D ends.")
        writer = writers.SideBySide(source_gap, gap) if shows else writers.TextWriter(gap)
    source = (
        streaming.inputs(listener, input, live.source_unit)
        if isinstance(listener, streaming.Listener)
        else listener.inputs(parse_pair(live.pair)[0], recogniser_prompt(about, live.glossaries))
    )
    with listener.gentle_interrupt(), nullcontext() if recording else live_threads(live.dim):
        heard = streaming.translate_stream(live, source, writer)
    if not (heard or typed or listener.interrupted):
        missing = "speech was heard" if recording else "words were found"
        say(f"Warning: no {missing} in {name_of(path)}.")
    if listener.interrupted:
        raise typer.Exit(128 + listener.interrupted)


def _translate_lines(
    model: str,
    pair: str | None,
    policy: str,
    path: Path | None,
    format: OutputFormat,
    loading: dict[str, Any],
    glossary: Path | None,
    context: Path | None,
    verbatim: bool,
    how: Search,
    encoding: str,
) -> None:
    from simultrans.data import units
    from simultrans.data.text import name_of, read_lines

    typed = path is None and sys.stdin.isatty() and how.is_greedy
    lines = read_lines(path, encoding) if typed else list(read_lines(path, encoding))

    from simultrans.cli.writers import record
    from simultrans.data.languages import parse_pair
    from simultrans.live.text.context import read_context
    from simultrans.live.text.glossary import Glossary
    from simultrans.nmt.loading import load_translator
    from simultrans.nmt.search.searcher import Searcher
    from simultrans.offline.lines import joined, search_lines, translate_lines
    from simultrans.policies.driver import BATCH
    from simultrans.policies.specs import for_translator, load_policy
    from simultrans.progress import say

    chosen = load_policy(policy, how.seed, loading.pop("trust_code"))
    translator = load_translator(model, pair, simultaneous=chosen.simultaneous, **loading)
    info = translator.info
    chosen = for_translator(chosen, policy, info, live=True)
    about = read_context(context, encoding)
    options.check_context(context, info.takes_background)
    search = None if how.is_greedy else Searcher(how, translator, model)
    sources: Iterable[list[str]] = (
        units.split_sentence(line, info.source_unit, f"{name_of(path)}, line {number}")
        for number, line in enumerate(lines, 1)
    )
    if typed:
        say("Type a sentence and press Enter. Ctrl-D ends.")
    else:
        sources = list(sources)  # A bad line is refused before any work is done.

    terms = (
        Glossary.of(glossary, parse_pair(info.pair), info.source_unit, encoding)
        if glossary
        else None
    )

    if search:
        results = search_lines(translator, search, sources, terms, verbatim)
    else:
        results = translate_lines(
            translator,
            chosen,
            sources,
            glossary=terms,
            batch=1 if typed else BATCH,
            verbatim=verbatim,
            about=about,
        )
    for line, written in enumerate(results):
        if format == OutputFormat.TEXT:
            print(units.join(joined(written)[0], info.target_unit))
        else:
            for text, read, joins in written:
                print(record(line, units.spell(text), read, joins))
        sys.stdout.flush()
