"""Options that several commands share. Whatever names a file or a folder may be a URI."""

from pathlib import Path
from typing import Annotated, Any

import typer

from simultrans.config import MAX_BEAM
from simultrans.data.text import checked_encoding
from simultrans.errors import UserError
from simultrans.files import is_served
from simultrans.nmt.search.settings import JUDGED_BEAM, Search


def local_name(name: str) -> str:
    if "://" not in name:
        return name
    from simultrans.cluster.storage import local

    return local(name)


def local_names(names: list[str] | None) -> list[str]:
    return [local_name(name) for name in names or ()]


def model_name(name: str) -> str:
    return name if is_served(name) else local_name(name)


def _input(name: str | Path) -> Path:
    try:
        return Path(local_name(str(name)))
    except UserError as error:  # Typer would print the value alone, and not the reason.
        raise typer.BadParameter(str(error)) from None


def _output(context: typer.Context, name: str) -> Path:
    from simultrans.cluster.remote import is_uri
    from simultrans.cluster.storage import check_lasting, mirrored

    if is_uri(name):
        return context.with_resource(mirrored(name))
    check_lasting(Path(name))
    return Path(name)


def file_option(help: str) -> Any:
    return typer.Option(help=help, parser=_input, metavar="PATH")


def file_argument(metavar: str, help: str) -> Any:
    return typer.Argument(help=help, parser=_input, metavar=metavar)


def out_option(help: str) -> Any:
    return typer.Option(help=help, parser=str, callback=_output, metavar="DIR")


Model = Annotated[
    str,
    typer.Option(
        help="A model folder, a Hugging Face name or folder, or a model server's address, as in "
        "http://localhost:8080/v1#NAME.",
        callback=model_name,
    ),
]
Pair = Annotated[
    str | None, typer.Option(help="Source and target, as in en-de. A model folder knows its own.")
]
Prompt = Annotated[
    str | None,
    typer.Option(
        help="For a model with no language tags, as in 'Translate German to English: {text}'."
    ),
]
Recogniser = Annotated[
    str | None,
    typer.Option(help="Take speech, through nvidia/parakeet-tdt-0.6b-v3 or a Whisper."),
]
Context = Annotated[
    Path | None,
    file_option("For --asr and chat models: a few lines with the talk's title and names."),
]
FullWindow = Annotated[
    bool,
    typer.Option("--full-window", help="For Whisper: always encode 30 s, which is much slower."),
]
Verbatim = Annotated[
    bool,
    typer.Option(
        "--verbatim", help="Rewrite nothing: keep hesitations, capitals and number words."
    ),
]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Let a policy's folder run the code that it carries.")
]
GlossaryFile = Annotated[
    Path | None, file_option("Terms and their translations: a CSV or TSV that names the languages.")
]
Beam = Annotated[
    int | None,
    typer.Option(
        min=1, max=MAX_BEAM, help="The beam's width, for the batch policy. With --reverse, 4."
    ),
]
Reverse = Annotated[
    str | None,
    typer.Option(help="A model that translates back, and so chooses among the beam."),
]
ReversePrompt = Annotated[str | None, typer.Option(help="As --prompt, for --reverse.")]
LanguageModel = Annotated[
    str | None,
    typer.Option("--lm", help="With --reverse: a language model of the language that is written."),
]
Encoding = Annotated[
    str,
    typer.Option(
        help="Of the text files, such as cp1252. A file's byte-order mark overrules it.",
        callback=checked_encoding,
    ),
]
Out = Annotated[Path, out_option("The folder or URI to write. The same command resumes there.")]
Corpus = Annotated[Path, file_option("A folder that 'prepare' wrote.")]
TrainingSource = Annotated[Path | None, file_option("Or source text, a sentence a line.")]
TrainingReference = Annotated[
    Path | None, file_option("Its translations. Without them, the reward is agreement with batch.")
]
ValidSource = Annotated[Path | None, file_option("Default: held out of --source.")]
ValidReference = Annotated[Path | None, file_option("Its translations.")]
Talks = Annotated[
    Path | None, file_option("Also learn from speech: a folder of talks with their guesses.")
]
TalksRecogniser = Annotated[
    str | None, typer.Option(help="The recogniser that makes those guesses, from audio/.")
]
ValidPairs = Annotated[
    list[Path] | None,
    file_option("Without a corpus, pairs to validate on: a table, or a file for each."),
]
LanguageModels = Annotated[
    list[str] | None,
    typer.Option(
        help="For each language, a folder that 'train-lm' wrote or a pretrained causal model. "
        "Once, for one that knows both.",
        callback=local_names,
    ),
]
Address = Annotated[
    str | None,
    typer.Option(help="A Ray cluster to join. Default: $RAY_ADDRESS, or else a private local Ray."),
]
DataDir = Annotated[
    Path | None, file_option("A copy of the named corpora, instead of downloading.")
]
Config = Annotated[Path | None, file_option("A YAML file of settings.")]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings; see docs/configuration.md."),
]
PRECISION_HELP = "auto, float32, int8 (on a CPU), bfloat16 or float16."
POLICY_HELP = (
    "auto:4, batch, monotone, wait-k:3, random:0.5, confidence:0.6, local-agreement:2, hold:2, "
    "alignatt:2, module:Name, "
    "a policy folder or a checkpoint."
)


def search(
    beam: int | None,
    reverse: str | None,
    prompt: str | None,
    lm: str | None,
    temperature: float = 0.0,
    seed: int = 0,
) -> Search:
    reverse, lm = (name and model_name(name) for name in (reverse, lm))
    return Search(beam or (JUDGED_BEAM if reverse else 1), temperature, seed, reverse, prompt, lm)


def check_context(context: Path | None, is_used: object) -> None:
    if context and not is_used:
        raise UserError(
            "--context is for speech, with --asr, and for chat models with no --prompt."
        )


def check_speech(asr: str | None, **given: object) -> None:
    for name in (name for name, value in given.items() if value and not asr):
        raise UserError(f"--{name.replace('_', '-')} is for speech. Give --asr too.")


def settings_from(
    config: Path | None, overrides: list[str] | None, preset: str | None = None
) -> dict[str, Any]:
    from simultrans.config import merge, parse_overrides, read_yaml

    chosen = {"preset": preset} if preset else {}
    return merge(read_yaml(config) if config else {}, chosen, parse_overrides(overrides or []))
