"""Who may do what. The secret opens rooms, a room's key speaks in it, and its id only listens."""

import hmac
import os
import re
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from simultrans.errors import UserError
from simultrans.files import atomic
from simultrans.rooms.state import RoomState

SECRET_VARIABLE = "SIMULTRANS_SECRET"
_SHORTEST_SECRET = 16


def find_secret(out: Path | None) -> str:
    """The environment's, or a new one. That is kept in `out`, so that links outlive a restart."""
    if (given := os.environ.get(SECRET_VARIABLE)) is not None:
        if len(given) < _SHORTEST_SECRET or not re.fullmatch(r"[!-~]+", given):
            raise UserError(
                f"{SECRET_VARIABLE} must have at least {_SHORTEST_SECRET} ASCII characters, and no "
                "spaces. Set a longer one, or unset it to have one made."
            )
        return given
    if out is None:
        return secrets.token_urlsafe(24)
    if not (path := out / "secret").exists():
        with atomic(path) as scratch:
            scratch.touch(0o600)
            scratch.write_text(secrets.token_urlsafe(24))
    if len(secret := path.read_text().strip()) < _SHORTEST_SECRET:
        raise UserError(f"{path} is damaged. Delete it to have a new secret, and new links, made.")
    return secret


def room_key(secret: str, room: RoomState) -> str:
    digest = hmac.digest(secret.encode(), (room.ids[0] + room.salt).encode(), "sha256")
    return urlsafe_b64encode(digest[:18]).decode()


def matches(given: str, *accepted: str) -> bool:
    offered = given.encode(errors="replace")
    return any(hmac.compare_digest(offered, token.encode()) for token in accepted)


def bearer(headers: Mapping[str, str]) -> str:
    kind, _, token = headers.get("authorization", "").partition(" ")
    return token if kind.lower() == "bearer" else ""


def checked_url(url: str | None) -> str | None:
    """What links are to start with."""
    if url and not re.fullmatch(r"https?://[^/\s?#]+(/[^\s?#]*)?", url):
        raise UserError("The url must be an address such as https://captions.example.org.")
    return url.rstrip("/") if url else None


def origin_is_allowed(headers: Mapping[str, str], others: Collection[str]) -> bool:
    """Browsers always send an origin. A program sends none, and cannot be misled by a page."""
    origin = headers.get("origin")
    if origin is None or origin in others:
        return True
    try:
        return urlsplit(origin).netloc.lower() == headers.get("host", "-").lower()
    except ValueError:
        return False
