"""What a server's routes share: its rooms, who may use them, and how they are described."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import langcodes
import torch

from simultrans.data.languages import closest_language, language_name, parse_pair, short_tag
from simultrans.errors import UserError
from simultrans.live.session import LiveTranslator
from simultrans.live.text.context import read_context
from simultrans.nmt.interface import PlacedTranslator
from simultrans.policies.dial import live_default
from simultrans.rooms.events import Terms
from simultrans.rooms.host import Host
from simultrans.rooms.hosted import HostedRoom
from simultrans.rooms.models import Models
from simultrans.rooms.room import Refusal
from simultrans.rooms.state import RoomState
from simultrans.web.access import matches, room_key
from simultrans.web.directions import languages
from simultrans.web.settings import ModelSettings, ServeSettings

log = logging.getLogger(__name__)


class Service:
    def __init__(
        self,
        translators: Sequence[PlacedTranslator],
        options: ModelSettings,
        settings: ServeSettings,
        secret: str,
        out: Path | None = None,
        asr_device: torch.device | None = None,
        spoken: Sequence[str] = (),
    ) -> None:
        """The languages in `spoken` may be spoken too, besides the translators' sources."""
        self.settings = settings
        self.secret = secret
        self._encoding = options.encoding
        lives = {}
        for translator in translators:
            source, target = map(short_tag, parse_pair(translator.info.pair))
            lives[source, target] = LiveTranslator(
                translator,
                options.policy or live_default(options.asr is not None),
                silence=settings.silence,
                verbatim=options.verbatim,
                trust_code=options.trust_code,
            )
        if len(lives) < len(translators):
            raise UserError("A --pair is given twice. Give each once.")
        sources, targets = languages([each.info.pair for each in translators], spoken)
        recogniser = None
        if options.asr:
            from simultrans.speech.recogniser import load_recogniser

            recogniser = load_recogniser(
                options.asr, asr_device, options.full_window, options.verbatim
            )
            for source in sources:
                recogniser.language(source)
        lacking = [f"{a}-{b}" for a in sources for b in targets if a != b and (a, b) not in lives]
        if lacking:
            log.warning(
                f"With no --pair {', '.join(lacking)}, such speech is shown as it was said."
            )
        self.models = models = Models(sources, targets, lives, recogniser, settings.silence)
        self.metrics = models.metrics
        models.context = read_context(options.context, options.encoding)
        if options.glossary:
            models.terms = self._read_glossary(options.glossary)
        self.host = Host(models, settings.max_rooms, out)
        for hosted in self.host.open:
            self._warn_of_own_terms(hosted)

    def _read_glossary(self, path: Path) -> Terms:
        terms, warning = self.models.read_glossary(path, self._encoding)
        if warning:
            log.warning(warning)
        return terms

    @staticmethod
    def _warn_of_own_terms(hosted: HostedRoom) -> None:
        terms = hosted.pipeline.file_terms
        if terms and hosted.state.terms.replaces and hosted.pipeline.terms() != terms:
            log.warning(
                f"The room {hosted.state.name or hosted.state.id[:8]} keeps the glossary that it "
                "was given, and not the server's. To change it, load one on the speaker's page."
            )

    def keep_named_room(self, name: str, glossary: Path | None) -> None:
        """A room of the event's file is opened once. If it is renamed or closed, it stays so."""
        name = self.host.clean_name(name)
        rooms = reversed(self.host.rooms)
        own = [each for each in rooms if name in (each.state.opened.name, each.state.name)]
        hosted = next((each for each in own if not each.state.closed), None)
        if own and not hosted:
            log.warning(f"The room {name} has been closed. The organiser's page can open another.")
            return
        terms = self._read_glossary(glossary) if glossary else None
        hosted = hosted or self.host.open_room(name)
        if terms is not None:
            hosted.pipeline.file_terms = terms
            self._warn_of_own_terms(hosted)

    def has_key(self, room: RoomState, key: str) -> bool:
        return matches(key, room_key(self.secret, room), self.secret)

    def room(self, id: str, key: str = "") -> HostedRoom:
        """An id whose link has been renewed still serves those who hold the key."""
        hosted = self.host.find(id)
        if hosted and (id == hosted.state.id or self.has_key(hosted.state, key)):
            return hosted
        raise Refusal("no_room", "There is no such room. Ask the speaker for the link.")

    def own_room(self, id: str, key: str) -> HostedRoom:
        """For the holder of the room's key, or of the secret."""
        hosted = self.room(id, key)
        if not self.has_key(hosted.state, key):
            raise Refusal("wrong_key", "That is not this room's key. Use the speaker's link.")
        return hosted

    def describe(self, hosted: HostedRoom) -> dict[str, Any]:
        room = hosted.state
        sources = room.opened.sources
        targets = room.opened.targets
        return {
            "room": room.id,
            "state": hosted.phase,
            "name": room.name,
            "talk": room.current.number,
            "title": room.current.title,
            "over": room.current.over,
            "source": _named(sources[0]),
            "sources": list(map(_named, sources)),
            "languages": list(map(_named, targets)),
            "readable": list(map(_named, dict.fromkeys([*targets, *sources]))),
            "original": room.current.heard.language,
            "audio": self.models.hears,
            "finishing": hosted.finishing,
            "unsaved": hosted.room.unsaved,
        }

    def links(self, room: RoomState, base: str = "") -> dict[str, str]:
        key = room_key(self.secret, room)
        return {
            "room": room.id,
            "name": room.name,
            "key": key,
            "speaker": f"{base}/speaker/{room.id}#{key}",  # A fragment reaches no log.
            "audience": f"{base}/audience/{room.id}",
            "overlay": f"{base}/overlay/{room.id}",
            "poster": f"{base}/poster/{room.id}",
        }


def talk_number(room: RoomState, text: str | None) -> int:
    """The default is the current one."""
    if text is None:
        return room.current.number
    if re.fullmatch("[0-9]{1,9}", text) and int(text) in room.talks:
        return int(text)
    raise Refusal("no_talk", "This room has no such talk. It may have been deleted.")


def room_language(room: RoomState, label: str | None) -> str:
    """As the room spells it. The default is its first target."""
    offered = list(room.current.targets | room.current.transcripts)
    if found := offered[0] if label is None else closest_language(label[:40], offered):
        return found
    raise Refusal("no_language", f"This room has only: {', '.join(offered)}.")


def _named(tag: str) -> dict[str, str]:
    own = langcodes.get(tag).autonym() if langcodes.tag_is_valid(tag) else language_name(tag)
    return {"code": tag, "name": own[:1].upper() + own[1:]}
