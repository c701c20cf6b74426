"""`check-model` and `check-device`."""

from pathlib import Path
from typing import Annotated

import typer

from simultrans.cli import options
from simultrans.cli.tables import print_table
from simultrans.errors import UserError

_MOST_SENTENCES = 5
_BUSY = 0.7  # Past this share of the time, words queue up.
_LARGEST_COMPARED = 2e9  # Weights. A second copy of more might not fit.


def check_model(
    model: options.Model,
    pair: options.Pair = None,
    prompt: options.Prompt = None,
    asr: options.Recogniser = None,
    policy: Annotated[str, typer.Option(help=options.POLICY_HELP)] = "auto",
    trust_code: options.TrustCode = False,
    precision: Annotated[str, typer.Option(help=options.PRECISION_HELP)] = "auto",
    source: Annotated[
        Path | None, options.file_option("A few sentences to try, in place of the built-in ones.")
    ] = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Try a translator on a few sentences, whole and live, and say how many rooms it carries."""
    import torch

    from simultrans.checks import model as check
    from simultrans.data.languages import language_name
    from simultrans.data.text import read_lines
    from simultrans.live.session import LiveTranslator
    from simultrans.nmt.loading import Model
    from simultrans.nmt.translator import LocalTranslator
    from simultrans.printing import printable

    def show(text: str) -> None:
        print(printable(text), flush=True)

    opened = Model(model, pair, prompt)
    info = opened.info
    (language, target) = opened.info.languages
    lines = read_lines(source, encoding) if source else check.SENTENCES.get(language, ())
    texts = list(filter(None, lines))
    if not (texts := texts[:_MOST_SENTENCES]):
        raise UserError(f"Give --source, a file with a few sentences in {language_name(language)}.")
    translator = opened.translator(precision)
    live = LiveTranslator(
        translator, options.local_name(policy), segment=False, trust_code=trust_code
    )
    lacks = f"; it has no {', '.join(info.lacks)}" if info.lacks else ""
    show(f"{info.name}, {info.pair}. Precision: {translator.precision}{lacks}.")
    found = []
    for trial in check.trials(translator, live, texts):
        found.append(trial)
        print()
        for label, text in zip(("Source:", "Whole: ", "Live:  "), trial, strict=True):
            show(f"{label} {text}")
    faults = list(check.faults(found, language, target))
    if "continuation" in info.lacks:
        faults.append("Its server does not truly continue a reply, so live captions will lag.")
    busy = check.WORDS_PER_SECOND * (seconds := check.seconds_per_word(live, texts))
    print(f"\nA word takes {1000 * seconds:.0f} ms: about {int(_BUSY / busy)} rooms of text here.")
    if asr:
        heard, cost = check.hear_sample(asr, language)
        rooms = int(_BUSY / (busy + cost / torch.get_num_threads()))
        show(f"Heard:  {heard}")
        print(f"A second of speech takes {cost:.2f} s of one core: about {rooms} rooms of speech.")
        if not rooms:
            faults.append(f"{asr} will not keep up with a speaker here. Try a smaller Whisper.")
    if isinstance(translator, LocalTranslator) and translator.pretrained:
        if sum(x.numel() for x in translator.model.network.parameters()) <= _LARGEST_COMPARED:
            del translator, live
            exact = opened.translator("float32", device=torch.device("cpu"))
            assert isinstance(exact, LocalTranslator)
            faults += (unlike := list(check.unlike_generate(model, exact.model, texts[:2])))
            print(f"In float32 it {'differs from' if unlike else 'agrees with'} generate.")
        else:
            print("It is too large to compare with generate.")
    if faults:
        raise UserError(" ".join([*faults, "Check --pair and --prompt, or try another model."]))
    print("No fault was found. Read the translations: no check here can tell a good one.")


def check_device(
    device: Annotated[
        str | None, typer.Option(help="As torch names it: cuda, cuda:1, cpu. Default: the best.")
    ] = None,
    streams: Annotated[int, typer.Option(min=1, max=4096, help="Requests in a batch.")] = 32,
) -> None:
    """Check every back end on a device against the CPU, and time it. Needs no network."""
    from simultrans.checks.device import check_back_ends, gru_trains_and_resumes
    from simultrans.checks.recognisers import parakeet_agrees, whisper_agrees
    from simultrans.models.hardware import best_device, named_device

    chosen = named_device(device) if device else best_device()
    rows = list(check_back_ends(chosen, streams))
    print_table(rows)
    faults = [f"{row['back end']} in {row['precision']}" for row in rows if not row["agrees"]]
    if not gru_trains_and_resumes(chosen):
        faults.append("training a GRU")
    if not whisper_agrees(chosen):
        faults.append("Whisper")
    if not parakeet_agrees(chosen):
        faults.append("Parakeet")
    if faults:
        raise UserError(f"On {chosen}, these differ from the CPU: {', '.join(faults)}. Avoid them.")
    print(f"Every back end on {chosen} agrees with the CPU. So do the recognisers. A GRU trains.")
