"""Turning what `--policy` names into a policy."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from simultrans.checkpoints import newest_whole
from simultrans.errors import UserError
from simultrans.nmt.model import CLOSED, UNTRAINED, ModelInfo
from simultrans.plugins import names_plugin
from simultrans.policies import rules
from simultrans.policies.base import Policy
from simultrans.policies.learned import LearnedPolicy, refuse_code
from simultrans.policies.plugged import PluggedPolicy
from simultrans.policies.stock import StockPolicy, is_rllib_checkpoint

log = logging.getLogger("simultrans")

_FORMS = {
    "batch": "batch",
    "monotone": "monotone",
    "wait-k": "wait-k:K, with K a whole number from 1",
    "random": "random:P, with P the chance of WAIT from 0 to 1",
    "confidence": "confidence:P or confidence:P:LEAST_LAG:MOST_LAG, with P from 0 to 1",
    "local-agreement": "local-agreement:N, with N a whole number from 1",
    "hold": "hold:N, with N a whole number from 1",
    "alignatt": "alignatt:F or alignatt:F:LAYER, with whole numbers from 1",
    "auto": "auto or auto:LAG, with LAG the LAAL wanted, in words",
    "support-rule": "support-rule or support-rule:LAG, with LAG the LAAL wanted, in words",
    "oracle": "oracle",
}


def load_policy(spec: str, seed: int = 0, trust_code: bool = False) -> Policy:
    """A rule such as `wait-k:3`, a plug-in, a policy folder, or a checkpoint.

    A policy that takes a lag may be followed by one, as in `auto:3`, and any by an ending that
    needs no training, as in `wait-k:3+closed`.
    """
    plain, _, ending = spec.rpartition("+")
    if plain and ending in (CLOSED, UNTRAINED):
        policy = load_policy(plain, seed, trust_code)
        policy.ending = ending
        return policy
    name, *arguments = spec.split(":")
    if name in _FORMS:
        try:
            return _rule(name, arguments, seed)
        except UserError:
            raise
        except ValueError:
            raise UserError(f"Bad policy '{spec}'. Write {_FORMS[name]}.") from None
    path = Path(spec)
    # A checkpoint carries an exported copy of its policy, so using one unpickles nothing.
    for folder in (path, (newest_whole(path) or path) / "policy"):
        if (folder / "policy.json").is_file():
            return LearnedPolicy.load(folder, trust_code)
    if is_rllib_checkpoint(path):
        if not trust_code:
            raise refuse_code(path, "RLlib's pickles")
        return StockPolicy.from_checkpoint(path, shipped().observer.info)
    name, lag = without_lag(spec)
    if lag is not None:
        inner = load_policy(name, seed, trust_code) if Path(name).is_dir() else None
        if isinstance(inner, LearnedPolicy):
            return inner.at_lag(lag)
    elif names_plugin(spec):
        return PluggedPolicy(spec)
    if inside := sorted([*path.glob("policies/*/policy.json"), *path.glob("*/policy.json")]):
        names = ", ".join(str(file.parent) for file in inside)
        raise UserError(f"{spec} is not itself a policy. Choose from: {names}.")
    raise UserError(
        f"Unknown policy '{spec}'. Give auto:4, batch, wait-k:3, random:0.5, confidence:0.6, "
        "local-agreement:2, hold:2, alignatt:2, module:Name, a policy folder or a checkpoint."
    )


def for_translator(policy: Policy, name: str, info: ModelInfo, live: bool = False) -> Policy:
    """Refuses one that cannot work with this translator. For `live` use, agreement between
    translations stands in where a model server lacks what any better policy needs."""
    if isinstance(policy, LearnedPolicy):
        policy.check_translator(info, name)
        policy = policy.over(info)
    blind = "probabilities" in info.lacks
    if live and policy.simultaneous and not isinstance(policy, rules.LocalAgreement):
        lack = ""
        if "continuation" in info.lacks:
            lack = "cannot continue a reply"
        elif blind and policy.family == "auto":
            lack = "gives no log-probabilities"
        if lack:
            log.warning(
                f"The server of {info.name} {lack}, so words are committed once two translations "
                f"agree on them: local-agreement:2, in place of {name}."
            )
            return rules.LocalAgreement(2)
    if isinstance(policy, rules.AlignAtt) and "attention" in info.lacks:
        raise UserError(f"{name} reads attention, which a model server does not show. Use auto.")
    if blind and isinstance(policy, LearnedPolicy | PluggedPolicy | rules.Confidence):
        raise UserError(
            f"{name} needs log-probabilities, and the server of {info.name} gives none. Use "
            "local-agreement:2, wait-k:3 or hold:2."
        )
    return policy


def without_lag(spec: str) -> tuple[str, float | None]:
    match = re.fullmatch(rf"(.+):(\d+\.?\d*)(\+{CLOSED}|\+{UNTRAINED}|)", spec)
    return (match[1] + match[3], float(match[2])) if match else (spec, None)


def shipped(name: str = "auto") -> LearnedPolicy:
    policy = LearnedPolicy.load(Path(__file__).with_name(name))
    policy.family = name
    policy.portable = True
    policy.observer = replace(policy.observer, info=replace(policy.observer.info, ending=""))
    return policy


def _rule(name: str, arguments: list[str], seed: int) -> Policy:
    match name, arguments:
        case "batch", []:
            return rules.Batch()
        case "monotone", []:
            return rules.Monotone()
        case "oracle", []:
            return rules.Oracle()
        case "auto" | "support-rule", []:
            return shipped(name)
        case "auto" | "support-rule", [lag]:
            return shipped(name).at_lag(float(lag))
        case "hold", [n] if int(n) >= 1:
            return rules.Hold(int(n))
        case "alignatt", [_] | [_, _] if min(map(int, arguments)) >= 1:
            return rules.AlignAtt(*map(int, arguments))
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
