"""Turning what `--policy` names into a policy."""

from pathlib import Path

from simultrans.errors import UserError
from simultrans.policies import rules
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.rules import Policy
from simultrans.runs import checkpoints

_FORMS = {
    "batch": "batch",
    "monotone": "monotone",
    "wait-k": "wait-k:K, with K a whole number from 1",
    "random": "random:P, with P the chance of WAIT from 0 to 1",
    "confidence": "confidence:P or confidence:P:LEAST_LAG:MOST_LAG, with P from 0 to 1",
    "local-agreement": "local-agreement:N, with N a whole number from 1",
    "oracle": "oracle",
}


def load_policy(spec: str, seed: int = 0) -> Policy:
    """A rule such as `wait-k:3`, a policy folder, or a checkpoint (or the newest in a folder)."""
    name, *arguments = spec.split(":")
    if name in _FORMS:
        try:
            return _rule(name, arguments, seed)
        except ValueError:
            raise UserError(f"Bad policy '{spec}'. Write {_FORMS[name]}.") from None
    path = Path(spec)
    # A checkpoint carries an exported copy of its policy, so using one unpickles nothing.
    for folder in (path, path / "policy", *(c / "policy" for c in checkpoints(path)[-1:])):
        if (folder / "policy.json").is_file():
            return LearnedPolicy.load(folder)
    if inside := sorted([*path.glob("policies/*/policy.json"), *path.glob("*/policy.json")]):
        names = ", ".join(str(file.parent) for file in inside)
        raise UserError(f"{spec} is not itself a policy. Choose from: {names}.")
    raise UserError(
        f"Unknown policy '{spec}'. Give batch, monotone, wait-k:3, random:0.5, confidence:0.6, "
        "local-agreement:2, a policy folder or a checkpoint."
    )


def _rule(name: str, arguments: list[str], seed: int) -> Policy:
    match name, arguments:
        case "batch", []:
            return rules.Batch()
        case "monotone", []:
            return rules.Monotone()
        case "oracle", []:
            return rules.Oracle()
        case "wait-k", [k] if int(k) >= 1:
            return rules.WaitK(int(k))
        case "local-agreement", [n] if int(n) >= 1:
            return rules.LocalAgreement(int(n))
        case "random", [p] if 0 <= float(p) <= 1:
            return rules.Random(float(p), seed)
        case "confidence", [p] if 0 <= float(p) <= 1:
            return rules.Confidence(float(p))
        case "confidence", [p, least, most] if 0 <= float(p) <= 1 and int(least) <= int(most):
            return rules.Confidence(float(p), int(least), int(most))
    raise ValueError(name)
