"""The report of an evaluation over whole talks."""

from pathlib import Path

from simultrans.evaluation import plots
from simultrans.evaluation.comparison import read_systems
from simultrans.evaluation.longform import LATENCIES, resample_segments
from simultrans.evaluation.pages import write_page
from simultrans.evaluation.standings import Standings, System
from simultrans.files import parse_json, read_json, read_versioned
from simultrans.metrics.significance import Resampled

_COLUMNS = ("BLEU", "chrF", *LATENCIES, "median-CA")


class TalkComparison(Standings):
    axes = ("LongYAAL",)

    def __init__(self, folder: Path) -> None:
        self._folder, scores = folder, read_json(folder / "scores.json")
        self.described = read_versioned(folder / "talks.json", "talk-evaluation")
        # Release 0.2 stored only the policies' names.
        names = [row["policy"] for row in scores]
        rules = [{"label": name, "family": name.partition(":")[0]} for name in names]
        named = {"policies": [rule | {"pacing": "", "training": None} for rule in rules]}
        super().__init__(*read_systems(named | self.described, scores))

    def resample(self, system: System) -> dict[str, Resampled]:
        dealt = (self._folder / system.scores["log"]).with_name("segments.jsonl")
        rows = list(map(parse_json, dealt.read_bytes().splitlines()))
        return {"LongYAAL": resample_segments(rows, self.described["settings"]["lowercase"])}


def write_talks_report(source: Path, page: Path) -> Path:
    comparison = TalkComparison(source)
    timed = [axis for axis in LATENCIES if any(s.scores[axis] for s in comparison.systems)]
    figures = {f"quality-{axis}": plots.quality_latency(comparison, axis) for axis in timed}
    return write_page(
        "talks.html.j2",
        page,
        source,
        figures | plots.training_figures(comparison.learned),
        comparison.tables(_COLUMNS),
        pair=comparison.described["model"]["pair"],
        comparison=comparison,
        rows=comparison.rows(_COLUMNS),
    )
