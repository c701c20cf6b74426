"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

Model = Annotated[
    str, typer.Option(help="A model folder, or a Hugging Face name or folder (T5, Marian).")
]
Pair = Annotated[
    str | None, typer.Option(help="Source and target, as in en-de. A model folder knows its own.")
]
Out = Annotated[Path, typer.Option(help="The folder to write. The same command resumes there.")]
Address = Annotated[
    str | None,
    typer.Option(help="A Ray cluster to join. Default: $RAY_ADDRESS, or else a private local Ray."),
]
DataDir = Annotated[
    Path | None, typer.Option(help="A local copy of the named corpora, instead of downloading.")
]
Config = Annotated[Path | None, typer.Option(help="A YAML file of settings.")]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings; see docs/configuration.md."),
]
POLICY_HELP = (
    "batch, monotone, wait-k:3, random:0.5, confidence:0.6, local-agreement:2, "
    "a policy folder or a checkpoint."
)


def settings_from(
    config: Path | None, overrides: list[str] | None, preset: str | None = None
) -> dict[str, Any]:
    from simultrans.config import merge, parse_overrides, read_yaml

    chosen = {"preset": preset} if preset else {}
    return merge(read_yaml(config) if config else {}, chosen, parse_overrides(overrides or []))
