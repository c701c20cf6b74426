"""A run's manifest, whose steps record the settings that they began with."""

from typing import Any

Fields = dict[str, Any]

# Keys that the first releases lacked, at the values that do what those releases did.
POLICY_KEYS = {"env": "real", "precision": "float32", "horizon": None, "trust_ratio": None}
DUAL_KEYS = {"forward_share": 1.0}


def from_version_1(manifest: Fields) -> Fields:
    for name, step in manifest["steps"].items():
        if name.startswith("policies/"):
            step["config"] = POLICY_KEYS | step["config"]
        elif name.startswith("models/dual"):
            step["config"] = DUAL_KEYS | step["config"]
        elif name == "evaluate":
            _upgrade_evaluation(step["config"], step["data"])
    return manifest


def from_version_2(manifest: Fields) -> Fields:
    """Every open source was then given as if it were a whole sentence."""
    for name, step in manifest["steps"].items():
        if name.startswith("policies/") or name == "evaluate":
            step["config"] = {"ending": "closed"} | step["config"]
    return manifest


def _upgrade_evaluation(config: Fields, data: Fields) -> None:
    if config.pop("int8", False):
        config["precision"] = "int8"
    config.setdefault("precision", "float32")
    if "timed" not in config and "speech" not in data:
        # It digested its recogniser's words, which cannot be made again, and not the recordings.
        data["speech"] = None
