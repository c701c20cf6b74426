"""Reading a recipe's YAML, and what every recipe has: a language pair and its text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from simultrans.cluster.storage import is_uri, local
from simultrans.config import Settings, build, merge, read_yaml, take_preset
from simultrans.data.catalog import corpus_files
from simultrans.data.languages import parse_pair
from simultrans.data.prepare import SPLITS, PrepareSettings
from simultrans.errors import UserError, choices
from simultrans.files import write_versioned
from simultrans.models.hardware import best_device
from simultrans.trainers.translation.settings import NMT_PRESETS, NMTSettings

_BUILT_IN = Path(__file__).parent
FILE_KEYS = (*SPLITS, "monolingual")


class Published(Settings):
    """The figures of the paper that a recipe follows."""

    source: str
    differences: str
    # By the name of one of our policies or systems, and then by one of its scores.
    figures: dict[str, dict[str, float]] = Field(default_factory=dict)

    def write(self, ours: Mapping[str, Mapping[str, Any]], folder: Path) -> None:
        rows = [
            {
                "system": name,
                "measure": key,
                "published": value,
                "ours": ours.get(name, {}).get(key),
            }
            for name, figures in self.figures.items()
            for key, value in figures.items()
        ]
        fields = {"source": self.source, "differences": self.differences, "rows": rows}
        write_versioned(folder / "published.json", "published", fields)


class BaseRecipe(Settings):
    pair: str
    needs_gpu: bool = False
    published: Published | None = None
    corpus: str | None = None
    train: tuple[Path, ...] = ()
    valid: tuple[Path, ...] = ()
    test: tuple[Path, ...] = ()
    prepare: PrepareSettings = PrepareSettings()
    nmt: dict[str, Any] = Field(default_factory=dict)

    @field_validator(*FILE_KEYS, mode="before", check_fields=False)
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        files = [value] if isinstance(value, str) else value
        if not isinstance(files, list):
            return files
        return [local(file) if isinstance(file, str) else file for file in files]

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if self.corpus:
            wrong = bool(self.train or self.valid or self.test)
        else:
            wrong = self.needs_pairs and not self.train
        if wrong:
            raise ValueError("Give either 'corpus', a name, or your own files as 'train'.")
        return self

    @property
    def needs_pairs(self) -> bool:
        return True

    def check_hardware(self) -> None:
        if self.needs_gpu and best_device().type == "cpu":
            raise UserError(
                "This recipe trains its translators in the driver, which needs a GPU at these "
                "sizes and has none. In a Ray job, give --entrypoint-num-gpus 1. To go on all the "
                "same, add needs_gpu=false."
            )

    def files(self, data_dir: Path | None) -> Mapping[str, Sequence[Path]]:
        if self.corpus:
            return corpus_files(self.corpus, parse_pair(self.pair), data_dir)
        return {split: getattr(self, split) for split in SPLITS}

    def nmt_settings(self) -> NMTSettings:
        return build(NMTSettings, take_preset(self.nmt, NMT_PRESETS), "nmt.")


def built_in_recipes() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.yaml"))


def read_recipe(
    name: str, within: tuple[Path, ...] = (), data_dir: Path | None = None
) -> dict[str, Any]:
    """A recipe's values over those of its `base`. Paths in a file are relative to that file, and
    in a built-in recipe to `data_dir`."""
    if name in built_in_recipes():
        path = _BUILT_IN / f"{name}.yaml"
    elif name.endswith((".yaml", ".yml")) or Path(name).is_file():
        path = (within[-1].parent / name) if within else Path(local(name))
    else:
        raise UserError(f"Unknown recipe '{name}'. {choices(name, built_in_recipes())}")
    if path.resolve() in within:
        raise UserError(f"{path} is its own base. Remove the 'base' key.")
    values = read_yaml(path)
    home = (data_dir or Path()) if path.parent == _BUILT_IN else path.parent
    for split in set(FILE_KEYS) & set(values):
        files = values[split] if isinstance(values[split], list) else [values[split]]
        values[split] = [
            file if is_uri(file) else home / Path(file).expanduser()
            for file in map(str, filter(None, files))
        ]

    def beside(model: Any) -> Any:
        return str(home / model) if isinstance(model, str) and (home / model).is_dir() else model

    for key in {"model", "models", "lms"} & set(values):
        given = values[key]
        values[key] = list(map(beside, given)) if isinstance(given, list) else beside(given)
    if not (base := values.pop("base", None)):
        return values
    return merge(read_recipe(str(base), (*within, path.resolve()), data_dir), values)
