"""Finding the translator of an Algorithm that may have been restored far from its run."""

from collections.abc import Mapping
from typing import Any

from simultrans.errors import UserError
from simultrans.nmt.loading import Model
from simultrans.nmt.model import ModelInfo
from simultrans.nmt.remote.client import RemoteTranslator, running_pools


def translator_keys(
    env_config: Mapping[str, Any], wanted: ModelInfo, origin: str, precision: str
) -> dict[str, Any]:
    """The env's arguments for its own server, for any other that runs the same model, or else for
    the model itself, from `origin`."""

    def is_same(info: ModelInfo) -> bool:
        ending = info.with_ending(env_config.get("ending", "model")).ending
        return (info.fingerprint, ending) == (wanted.fingerprint, wanted.ending)

    for name in sorted(running_pools(), key=lambda name: name != env_config["server"]):
        if is_same(RemoteTranslator(name, env_config["server_timeout"]).info):
            return {"server": name}
    keys = {"model": origin or wanted.name, "pair": wanted.pair, "prompt": wanted.prompt or None}
    try:
        found = is_same(Model(*keys.values()).info)  # type: ignore[arg-type]
    except UserError:
        found = False
    if not found:
        raise UserError(
            f"No NMT server runs {wanted.name} ({wanted.pair}), and that model is not at "
            f"{keys['model']}. Start one, of any name, with simultrans.nmt.server.serve(model)."
        )
    # Half precision is a GPU's, which this node may lack.
    return keys | {"server": None, "precision": "auto" if "16" in precision else precision}
