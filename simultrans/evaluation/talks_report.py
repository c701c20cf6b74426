"""The report of an evaluation over whole talks."""

from pathlib import Path

from simultrans.evaluation import plots
from simultrans.evaluation.comparison import read_systems
from simultrans.evaluation.longform import LATENCIES, resample_segments
from simultrans.evaluation.pages import write_page
from simultrans.evaluation.points import System
from simultrans.evaluation.standings import Standings
from simultrans.files import check_version, parse_json, read_json
from simultrans.metrics.significance import Resampled

_COLUMNS = ("BLEU", "chrF", *LATENCIES, "median-CA")


class TalkComparison(Standings):
    axes = ("LongYAAL",)

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        scores = read_json(folder / "scores.json")
        path = folder / "talks.json"
        fields = read_json(path) | {"scores": scores}
        self.described = check_version(fields, path, "talk-evaluation")
        super().__init__(*read_systems(self.described, scores))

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
