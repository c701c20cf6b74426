"""An ended talk translated again, sentence by sentence, as subtitles that follow its speech."""

import asyncio
from weakref import WeakKeyDictionary

from simultrans.data import units
from simultrans.live.formats.captions import render
from simultrans.offline.subtitling import TimedTranslation, cues_over_speech, whole_translator
from simultrans.web.room import Room
from simultrans.web.talk import Talk
from simultrans.web.workers import Workers


class CleanVersions:
    """Each is made when it is first asked for, in turns with the live rooms' work."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._made: WeakKeyDictionary[Talk, dict[str, asyncio.Task[dict[int, TimedTranslation]]]]
        self._made = WeakKeyDictionary()

    async def download(self, room: Room, talk: Talk, language: str, kind: str) -> str:
        tasks = self._made.setdefault(talk, {})
        if language not in tasks:
            tasks[language] = asyncio.create_task(self._translate(room, talk, language))
        try:
            made = await asyncio.shield(tasks[language])
        except Exception:
            tasks.pop(language, None)
            raise
        passages = [passage for line, passage in made.items() if line not in talk.struck]
        if kind == "txt":
            return "".join(f"{passage.text}\n" for passage in passages)
        return await asyncio.to_thread(lambda: render(kind, cues_over_speech(passages)))

    async def _translate(
        self, room: Room, talk: Talk, language: str
    ) -> dict[int, TimedTranslation]:
        workers = self._workers
        passages = {}
        glossaries = workers.glossaries_of(room)
        about = workers.about(talk)
        translators = {
            source: whole_translator(
                live.translator, glossaries.get((source, target)), about, workers.verbatim
            )
            for (source, target), live in workers.lives.items()
            if target == language
        }
        for sentence in talk.sentences(whole=True):
            source = sentence.language
            text = units.join(sentence.words, workers.unit(source))
            if text and source in translators:
                (text,) = await workers.scheduler.in_turn(translators[source], [sentence])
            if text:
                written = language if source in translators else source
                passages[sentence.line] = TimedTranslation(
                    text, written, sentence.words, sentence.times
                )
        return passages
