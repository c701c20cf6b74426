"""Running several policies over one test set, into a folder of logs and scores."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import Field

from simultrans.config import MAX_SEED, Settings, build
from simultrans.data import units
from simultrans.data.sentences import Sentences
from simultrans.envs.task import Latency, Task
from simultrans.evaluation.companions import Companion, companions, describe
from simultrans.evaluation.logs import Trace, read_log, write_log
from simultrans.evaluation.scores import summarise
from simultrans.evaluation.standings import PLAIN_BEAM
from simultrans.evaluation.traces import EvaluationSet, trace_policy, trace_search
from simultrans.evaluation.translators import Translators
from simultrans.files import write_json, write_versioned
from simultrans.live.text.glossary import Glossary
from simultrans.metrics.fidelity import Translated, fidelity
from simultrans.nmt.interface import RunPrecision, with_int8
from simultrans.nmt.model import ModelInfo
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
    precision: RunPrecision = Field("auto", description="The translator's")
    int8: bool = Field(False, description="The same as `precision=int8`")
    companions: bool = Field(
        True, description="Also score `auto`, and what each policy of yours started from"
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

    def precision_for(self, out: Path) -> str:
        """Release 1 had no `auto`, so an evaluation that it began in `out` goes on without."""
        began = earlier_release_config(out, "evaluate")
        chosen = "int8" in self.model_fields_set or (began and "precision" not in began)
        return with_int8(self.precision, self.int8 if chosen else None)

    @property
    def task(self) -> Task:
        keys = {"pacing", "wait_penalty", "latency"}
        return build(Task, self.model_dump(include=keys, exclude_none=True))


def digests(
    info: ModelInfo, policies: list[tuple[str, Policy]], glossary: Glossary | None
) -> dict[str, str]:
    """What a rerun must not have changed. A policy for another translator is refused."""
    data = {"model": info.fingerprint}
    if glossary:
        data["glossary"] = hashlib.sha256(repr(glossary.pairs).encode()).hexdigest()
    for name, policy in policies:
        for_translator(policy, name, info)
        if isinstance(policy, LearnedPolicy):
            weights = (p.detach().numpy().tobytes() for p in policy.network.parameters())
            data[f"policy {name}"] = hashlib.sha256(b"".join(weights)).hexdigest()
    return data


def log_folder(out: Path, number: int, policy: str) -> Path:
    slug = re.sub(r"[^A-Za-z0-9.-]+", "-", Path(policy).name)[:60]
    return out / "logs" / f"{number:02d}-{slug}"


def companion_folder(out: Path, name: str) -> Path:
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return out / "companions" / f"{log_folder(out, 0, name).name[3:]}-{digest}"


def evaluate(
    translators: Translators,
    policies: list[tuple[str, Policy]],
    sentences: Sentences,
    settings: EvaluationSettings,
    out: Path,
    glossary: Glossary | None = None,
    about: str = "",
    how: Search = _GREEDY,
) -> list[dict[str, Any]]:
    """Write `scores.json`, and a log for each named policy. A rerun reuses the finished logs.

    `how` is for `batch`. If it has a judge, the plain beam is scored too."""
    if how.reverse:
        policies = [*policies, (PLAIN_BEAM, Batch())]
    info, terms = translators.info, glossary.pairs if glossary else []
    data = digests(info, policies, glossary) | {"text": sentences.digest()}
    data |= {"context": hashlib.sha256(about.encode()).hexdigest()} if about else {}
    data |= {} if how.is_greedy else {"search": hashlib.sha256(repr(how).encode()).hexdigest()}
    sentences.split_sources(info.source_unit)
    config, metrics = (
        settings.fixed | {"policies": [n for n, _ in policies]},
        settings.load_metrics(),
    )
    against = "agreement" if sentences.references is None else "references"

    with (
        open_step(out, "evaluate", config, data),
        progress_bar("Evaluating", len(policies)) as show,
    ):
        evaluation_set = EvaluationSet.prepare(
            info, sentences, lambda: translators.get(False), glossary, settings.verbatim, about
        )

        def score(name: str, policy: Policy, folder: Path) -> dict[str, Any]:
            if not folder.exists():
                translator = translators.get(policy.simultaneous)
                if name in ("batch", PLAIN_BEAM) and not how.is_greedy:
                    own = how if name == "batch" else Search(how.beam)
                    search = Searcher(own, translator, translators.name)
                    traces = trace_search(translator, search, evaluation_set)
                else:
                    policy = for_translator(policy, name, info)
                    traces = trace_policy(translator, policy, evaluation_set, settings.pacing)
                write_log(folder, traces)
            log, traces = (folder / "instances.log").relative_to(out).as_posix(), read_log(folder)
            summary = summarise(traces, settings.lowercase, settings.task)
            texts = [_as_text(trace, info) for trace in traces]
            summary |= {"fidelity": fidelity(texts, terms)} | own_scores(metrics, texts)
            row = {"policy": name, "log": log, "against": against, **summary}
            return row | translators.runs_as(policy.simultaneous)

        rows: dict[int, dict[str, Any]] = {}
        # Those of one precision run together.
        for i, (name, policy) in sorted(enumerate(policies), key=lambda p: p[1][1].simultaneous):
            show(len(rows), name)
            rows[i] = score(name, policy, log_folder(out, i, name))
        scores = [rows[i] for i in range(len(policies))]
        shown, beside = {row["policy"]: row for row in scores}, []

        def accompany(companion: Companion) -> float:
            name, policy = companion[:2]
            if name not in shown:
                show(len(rows), name)
                shown[name] = score(name, policy, companion_folder(out, name))
                beside.append(companion.described(shown[name]))
            return shown[name]["LAAL"] or 0.0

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
