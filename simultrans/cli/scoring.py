"""`evaluate`, `score` and `report`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from simultrans.cli import options
from simultrans.cli.tables import print_fidelity, print_headlines, print_scores
from simultrans.errors import UserError

Lowercase = Annotated[bool, typer.Option("--lowercase", help="Score case-insensitively.")]


def evaluate(
    model: options.Model,
    policy: Annotated[list[str], typer.Option(help=f"Repeatable: {options.POLICY_HELP}")],
    source: Annotated[
        Path, options.file_option("Source text, one sentence a line; or whole talks.")
    ],
    out: options.Out,
    reference: Annotated[
        Path | None,
        options.file_option("Its translations. Without them, the score is agreement with batch."),
    ] = None,
    pair: options.Pair = None,
    prompt: options.Prompt = None,
    glossary: options.GlossaryFile = None,
    segments: Annotated[
        Path | None,
        options.file_option("Score whole talks, live: a YAML list of wav, offset and duration."),
    ] = None,
    asr: options.Recogniser = None,
    context: Annotated[
        Path | None,
        options.file_option("A few lines about the talk, or a folder of them by talk."),
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option(help="Repeatable: a metric of your own, as module:Name.")
    ] = None,
    trust_code: options.TrustCode = False,
    beam: options.Beam = None,
    reverse: options.Reverse = None,
    reverse_prompt: options.ReversePrompt = None,
    lm: options.LanguageModel = None,
    full_window: options.FullWindow = False,
    verbatim: options.Verbatim = False,
    encoding: options.Encoding = "utf-8",
    lowercase: Lowercase = False,
    overrides: options.Overrides = None,
) -> None:
    """Score policies for quality and latency, and write logs and a report."""
    from simultrans.config import build
    from simultrans.data.languages import parse_pair
    from simultrans.data.sentences import Sentences

    options.check_speech(asr, full_window=full_window)
    how = options.search(beam, reverse, reverse_prompt, lm)
    if not how.is_greedy and (segments or asr or "batch" not in policy):
        raise UserError("--beam and --reverse are for --policy batch, over sentences.")
    languages = parse_pair(pair) if pair else ("source", "reference")
    whole = bool(segments or asr)
    if whole:
        from simultrans.offline.talks import Speech, read_talks, recorded_talks

        if reference and not segments:
            raise UserError("To score whole talks, give both --segments and --reference.")
        talks = read_talks(segments, reference, encoding) if segments else recorded_talks(source)
    else:
        sentences = Sentences.read(source, reference, languages, encoding)

    from simultrans.cluster.remote import redacted
    from simultrans.cluster.storage import shown
    from simultrans.evaluation import evaluate as evaluation
    from simultrans.evaluation.report import write_report
    from simultrans.live.text.context import read_context
    from simultrans.live.text.glossary import Glossary
    from simultrans.nmt.loading import Model
    from simultrans.policies.specs import load_policy
    from simultrans.progress import say

    values = {"lowercase": lowercase, "verbatim": verbatim, "metrics": metric or ()}
    values |= options.settings_from(None, overrides)
    settings = evaluation.resumed(build(evaluation.EvaluationSettings, values), out)
    policies = [
        (redacted(spec), load_policy(options.local_name(spec), settings.seed, trust_code))
        for spec in policy
    ]
    opened = Model(model, pair, prompt)
    info = opened.info
    options.check_context(context, asr or info.takes_background)
    if not whole:
        sentences.check_languages(info.languages)
    terms = (
        Glossary.of(glossary, parse_pair(info.pair), info.source_unit, encoding)
        if glossary
        else None
    )
    if whole:
        from simultrans.evaluation import longform

        speech = Speech(asr, full_window) if asr else None
        scores = longform.evaluate(
            opened, policies, talks, source, speech, settings, out, terms, context, encoding
        )
        if not any(text for talk in talks for text in talk.references):
            say("With no references nothing is scored. These are the logs:")
            print(*(shown(out / row["log"]) for row in scores), sep="\n")
            return
        print_scores(scores)
    else:
        scores = evaluation.evaluate(
            opened, policies, sentences, settings, out, terms, read_context(context, encoding), how
        )
        print_scores(scores)
        print_fidelity(scores)
    print_headlines(out)
    say(f"Report: {shown(write_report(out))}")


def score(
    log: Annotated[Path, options.file_argument("LOG", "An instances.log, or its folder.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    per_sentence: Annotated[
        bool, typer.Option("--per-sentence", help="Print each sentence's latency.")
    ] = False,
    lowercase: Lowercase = False,
) -> None:
    """Score a log of ours or of SimulEval's. No model is needed."""
    from simultrans.evaluation.logs import read_log
    from simultrans.evaluation.scores import summarise

    traces = read_log(log)
    rows: list[dict[str, Any]]
    if per_sentence:
        rows = [{"index": t.index, "waits": t.waits, **t.latency()} for t in traces]
    else:
        rows = [{"log": str(log), **summarise(traces, lowercase)}]
    if as_json:
        print(*map(json.dumps, rows), sep="\n")
    else:
        print_scores(rows, "index" if per_sentence else "log")


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run, a policy or an evaluation.")
    ],
) -> None:
    """Write report.html, its figures and its tables again from the logs."""
    from simultrans.evaluation.report import write_report

    print(write_report(folder))
