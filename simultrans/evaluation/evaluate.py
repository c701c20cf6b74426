"""Running several policies over one test set, into a folder of logs and scores."""

import copy
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from pydantic import Field

from simultrans.config import MAX_SEED, Settings, build
from simultrans.data import units
from simultrans.data.sentences import Sentences
from simultrans.envs.task import Latency, Task
from simultrans.evaluation.companions import Companion, companions, curves, describe
from simultrans.evaluation.logs import Trace, read_log, write_log
from simultrans.evaluation.scores import summarise
from simultrans.evaluation.standings import PLAIN_BEAM
from simultrans.evaluation.traces import EvaluationSet, trace_search, trace_together
from simultrans.files import read_json, stored, write_json, write_versioned
from simultrans.live.text.glossary import Glossary
from simultrans.metrics.fidelity import Translated, fidelity
from simultrans.nmt.interface import RunPrecision
from simultrans.nmt.loading import Model
from simultrans.nmt.model import CLOSED, UNTRAINED, EndingSetting, ModelInfo
from simultrans.nmt.search.searcher import Searcher
from simultrans.nmt.search.settings import Search
from simultrans.plugins import Metric, load_plugin, measure
from simultrans.policies.base import Policy
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.machine import Pacing
from simultrans.policies.rules import Batch
from simultrans.policies.specs import for_translator
from simultrans.progress import progress_bar
from simultrans.runs import earlier_release_config, open_step

_GREEDY = Search()
_CACHE_MB = 1024


class EvaluationSettings(Settings):
    lowercase: bool = Field(False, description="Case-insensitive BLEU and chrF")
    verbatim: bool = Field(False, description="As `--verbatim`")
    pacing: Pacing = Field(
        "read-write", description="For fixed policies. A learned one keeps its own"
    )
    wait_penalty: float | None = Field(
        None, ge=0, description="β of the `return` column. By default the pacing's"
    )
    latency: Latency | None = Field(None, description="What that β is charged on")
    seed: int = Field(0, ge=0, le=MAX_SEED, description="For `random`")
    precision: RunPrecision = Field("auto", description="The translator's, for all policies alike")
    ending: EndingSetting = Field(
        "model", description="For rules and `auto`: the model's own ending, `untrained` or `closed`"
    )
    companions: bool = Field(
        True,
        description="Also score `auto`, and each policy of yours at its start and at other lags",
    )
    metrics: tuple[str, ...] = Field((), description="Your own, each as `module:Name`")
    timed: bool = Field(
        True,
        description="For talks. False leaves out the latencies that include computing, and is "
        "several times as fast, as talks and policies then share their work",
    )

    @property
    def fixed(self) -> dict[str, Any]:
        """What a rerun must not change. The rest only add scores."""
        return self.model_dump(exclude={"companions", "metrics"})

    def load_metrics(self) -> dict[str, Metric]:
        return {spec: load_plugin(spec, "scores") for spec in self.metrics}

    @property
    def task(self) -> Task:
        keys = {"pacing", "wait_penalty", "latency"}
        return build(Task, self.model_dump(include=keys, exclude_none=True))


def resumed(settings: EvaluationSettings, out: Path) -> EvaluationSettings:
    """An evaluation that another release began keeps its precision and ending, unless given."""
    began = earlier_release_config(out, "evaluate") or {}
    kept = {"precision", "ending"} & began.keys() - settings.model_fields_set
    return settings.model_copy(update={key: began[key] for key in kept})


def with_settings(policy: Policy, settings: EvaluationSettings) -> Policy:
    """A user's own policy keeps the ending that it was trained over."""
    policy = copy.copy(policy)
    is_own = isinstance(policy, LearnedPolicy) and not policy.portable
    if settings.ending != "model" and not (policy.ending or is_own):
        policy.ending = settings.ending
    return policy


class Servers(NamedTuple):
    """NMT servers that are running the model, and can do an evaluation's translating."""

    translator: Any
    number: int
    runs_as: dict[str, str]


class Placement:
    """The one precision and device in which all of an evaluation's policies run. What differs
    between their scores is then the policies' doing, and not rounding."""

    def __init__(
        self,
        model: Model,
        precision: str,
        policies: list[tuple[str, Policy]],
        out: Path,
        servers: Servers | None = None,
    ) -> None:
        live = any(policy.simultaneous for _, policy in policies)
        self.fresh = partial(model.translator, precision, live, cache_mb=_CACHE_MB)  # Empty caches.
        self.shared = cache((lambda: servers.translator) if servers else self.fresh)
        self._now = servers.runs_as if servers else model.runs_as(precision, live)
        scored = read_json(out / "scores.json") if (out / "scores.json").exists() else []
        with stored(out / "scores.json"):
            self._before = {
                row["log"]: {key: row[key] for key in self._now}
                for row in scored
                if "precision" in row and (out / row["log"]).exists()
            }

    def of(self, log: str) -> dict[str, str]:
        """A log that is reused keeps the precision and the device that made it."""
        return self._before.get(log, self._now)


def digests(
    info: ModelInfo,
    policies: list[tuple[str, Policy]],
    glossary: Glossary | None,
    ending: EndingSetting,
) -> dict[str, str]:
    """What a rerun must not have changed. A policy for another translator is refused."""
    data = {"model": info.fingerprint}
    if ending == "model" and info.ending not in (CLOSED, UNTRAINED):
        data["ending"] = info.ending
    if glossary:
        data["glossary"] = hashlib.sha256(repr(glossary.pairs).encode()).hexdigest()
    for name, policy in policies:
        for_translator(policy, name, info)
        if isinstance(policy, LearnedPolicy):
            weights = (p.detach().numpy().tobytes() for p in policy.network.parameters())
            code = "".join(policy.observer.code.values()).encode()
            data[f"policy {name}"] = hashlib.sha256(b"".join(weights) + code).hexdigest()
    return data


def log_folder(out: Path, number: int, policy: str) -> Path:
    slug = re.sub(r"[^A-Za-z0-9.-]+", "-", Path(policy).name)[:60]
    return out / "logs" / f"{number:02d}-{slug}"


def companion_folder(out: Path, name: str) -> Path:
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return out / "companions" / f"{log_folder(out, 0, name).name[3:]}-{digest}"


def evaluate(
    model: Model,
    policies: list[tuple[str, Policy]],
    sentences: Sentences,
    settings: EvaluationSettings,
    out: Path,
    glossary: Glossary | None = None,
    about: str = "",
    how: Search = _GREEDY,
    servers: Servers | None = None,
) -> list[dict[str, Any]]:
    """Write `scores.json`, and a log for each named policy. A rerun reuses the finished logs.

    `how` is for `batch`. If it has a judge, the plain beam is scored too."""
    if how.reverse:
        policies = [*policies, (PLAIN_BEAM, Batch())]
    info = model.info
    terms = glossary.pairs if glossary else []
    data = digests(info, policies, glossary, settings.ending) | {"text": sentences.digest()}
    data |= {"context": hashlib.sha256(about.encode()).hexdigest()} if about else {}
    data |= {} if how.is_greedy else {"search": hashlib.sha256(repr(how).encode()).hexdigest()}
    sentences.split_sources(info.source_unit)
    config = settings.fixed | {"policies": [n for n, _ in policies]}
    metrics = settings.load_metrics()
    against = "agreement" if sentences.references is None else "references"

    with (
        open_step(out, "evaluate", config, data),
        progress_bar("Evaluating", len(sentences)) as show,
    ):
        placement = Placement(model, settings.precision, policies, out, servers)
        evaluation_set = EvaluationSet.prepare(
            info, sentences, placement.shared, glossary, settings.verbatim, about
        )

        def trace(wanted: Mapping[Path, tuple[str, Policy]]) -> None:
            """Write the logs that are missing."""
            greedy = {}
            for folder, (name, policy) in wanted.items():
                if folder.exists():
                    continue
                if name in ("batch", PLAIN_BEAM) and not how.is_greedy:
                    own = how if name == "batch" else Search(how.beam)
                    search = Searcher(own, placement.shared(), model.name)
                    write_log(folder, trace_search(placement.shared(), search, evaluation_set))
                else:
                    greedy[folder] = for_translator(with_settings(policy, settings), name, info)
            if greedy:
                together = placement.shared(), list(greedy.values()), evaluation_set
                found = trace_together(
                    *together,
                    settings.pacing,
                    lambda done: show(done, "sentences"),
                    servers.number if servers else 1,
                )
                for folder, traces in zip(greedy, found, strict=True):
                    write_log(folder, traces)

        def score(name: str, folder: Path) -> dict[str, Any]:
            log = (folder / "instances.log").relative_to(out).as_posix()
            traces = read_log(folder)
            summary = summarise(traces, settings.lowercase, settings.task)
            texts = [_as_text(trace, info) for trace in traces]
            summary |= {"fidelity": fidelity(texts, terms)} | own_scores(metrics, texts)
            row = {"policy": name, "log": log, "against": against, **summary}
            return row | placement.of(log)

        named = {log_folder(out, number, each[0]): each for number, each in enumerate(policies)}
        points = curves(policies) if settings.companions else []
        points = [point for point in points if point.name not in dict(policies)]
        trace(named | {companion_folder(out, point.name): point[:2] for point in points})
        scores = [score(name, folder) for folder, (name, _) in named.items()]
        shown = {row["policy"]: row for row in scores}
        beside = []

        def accompany(companion: Companion) -> float:
            name, policy = companion[:2]
            if name not in shown:
                trace({companion_folder(out, name): (name, policy)})
                shown[name] = score(name, companion_folder(out, name))
                beside.append(companion.described(shown[name]))
            return shown[name]["LAAL"] or 0.0

        for point in points:
            accompany(point)
        for (name, policy), row in zip(policies, scores, strict=True):
            for companion in companions(name, policy) if settings.companions else ():
                companion.run_around(row["LAAL"] or 0.0, accompany)
        described = {
            "model": asdict(info),
            "against": against,
            "settings": settings.model_dump(),
            "policies": [describe(name, policy, settings.pacing) for name, policy in policies],
            "companions": beside,
        }
        write_versioned(out / "evaluation.json", "evaluation", described)
        write_json(out / "scores.json", scores)
    return scores


def _as_text(trace: Trace, info: ModelInfo) -> Translated:
    sides = (units.join(side, info.target_unit) for side in (trace.words, trace.reference))
    return Translated(units.join(trace.source, info.source_unit), *sides)


def own_scores(metrics: Mapping[str, Metric], texts: Sequence[Translated]) -> dict[str, Any]:
    """The mean of each of the user's metrics, if there are any."""
    means = {name: fmean(measure(name, metric, texts)) for name, metric in metrics.items()}
    return {"metrics": means} if means else {}
