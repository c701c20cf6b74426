"""The report of a run that has trained policies and has not been evaluated."""

from pathlib import Path

from simultrans.evaluation import plots
from simultrans.evaluation.pages import write_page
from simultrans.evaluation.points import System
from simultrans.evaluation.standings import Standings
from simultrans.files import read_versioned
from simultrans.policies.dial import exported_step


def trained_policies(folder: Path) -> list[Path]:
    """In a run, or the one that the folder is."""
    return [*folder.glob("policy.json"), *sorted(folder.glob("policies/[!.]*/policy.json"))]


def write_training_report(folder: Path, page: Path) -> Path:
    systems = []
    gains = []
    for file in trained_policies(folder):
        fields = read_versioned(file, "policy")
        name = file.parent.resolve().name
        training = fields["training"]
        history = fields["training"].get("history", [])
        blank = dict.fromkeys(("steps", "return", "BLEU", "LAAL", "DAL"))
        best = {"policy": name} | (exported_step(history) if history else blank)
        systems.append(System(name, fields["learner"], fields["pacing"], training, best))
        # Earlier releases stored gains over the end of a curve, and over an untrained network.
        reached = [row for row in training.get("gains", []) if row.pop("within", True)]
        gains += [{"policy": systems[-1].label} | row for row in reached]
    comparison = Standings(systems, [])
    comparison.axes = ("LAAL", "DAL")
    comparison.gains = gains
    if any(system.training and system.training.get("against") == "agreement" for system in systems):
        comparison.quality = "Agreement"
    keys = ("steps", "BLEU", "LAAL", "DAL", "return")
    scores = [
        {"policy": s.label, "learner": s.family} | {k: s.scores[k] for k in keys} for s in systems
    ]
    return write_page(
        "training.html.j2",
        page,
        folder,
        plots.training_figures(systems),
        {"validation": scores, "gains": gains, "seeds": comparison.spreads()},
        pair=fields["translator"]["pair"],
        model=fields["translator"]["name"],
        comparison=comparison,
        scores=scores,
    )
