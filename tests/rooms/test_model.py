"""Any sequence of a day's events, against a simple model of the room.

With SOAK_SECONDS=3600 in the environment, and `-o faulthandler_timeout=0`, it goes on for an hour.
"""

import asyncio
import io
import itertools
import json
import os
import random
import re
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest
import scripted
from scripted import SOURCE, TARGETS, translated, word

from simultrans.rooms import commands, downloads, events, hosted, outputs, scheduler
from simultrans.rooms.host import Host
from simultrans.rooms.listener import Listener

ADDRESS = "http://127.0.0.1/captions?signature=unguessable"
STEPS = 40
PATIENCE = 30


@dataclass
class Talk:
    lines: list = field(default_factory=list)
    open: bool = False  # Its last line.
    over: bool = False
    struck: set = field(default_factory=set)


class Phone:
    """A client as docs/api.md describes it."""

    def __init__(self, language, edits):
        self.language = language
        self.edits = edits
        self.talk = self.task = None
        self.count = 0
        self.lines = {}

    def connect(self, room):
        if self.task:
            self.task.cancel()
        self.task = asyncio.create_task(self._listen(room))

    async def _listen(self, room):
        number = room.state.current.number
        listener = Listener(room, number, self.language, True, True, self.edits)
        if self.talk == number:
            await listener.resume(self.count)
        while text := await listener.next_message():
            message = json.loads(text)
            if (message["talk"], message["after"]) != (self.talk, self.count):
                assert message["after"] == 0
                self.lines = {}
            self.talk = message["talk"]
            self.count = message["count"]
            self.lines |= {line["line"]: line["text"] for line in message.get("revised", ())}
            for line in message["lines"]:
                self.lines[line["line"]] = self.lines.get(line["line"], "") + line["text"]
            for line in message["struck"]:
                self.lines.pop(line, None)

    def text(self):
        if self.task.done():
            self.task.result()
        return [self.lines[n].split() for n in sorted(self.lines) if self.lines[n]]


class Day:
    """Each `do_` method does one thing to both the room and the model."""

    def __init__(self, seed, folder, zoom):
        self.rng = random.Random(seed)
        self.folder = folder
        self.zoom = zoom
        self.translators = {tag: scripted.Translator(tag) for tag in TARGETS}
        self.faults = []
        self.phones = [Phone(tag, edits) for tag in (SOURCE, *TARGETS) for edits in (False, True)]
        self.numbers = itertools.count(1)
        self.sent = []  # All the speaker's messages.
        self.talks = {1: Talk()}
        self.terms = {}
        self.gone = set()  # Words that were struck or deleted.
        self.undoable = []
        self.for_zoom = None  # The words that it is owed.
        self.sounding = False

    async def start(self):
        self.host = Host(scripted.models(self.translators.values(), self.faults), 1, self.folder)
        await self.host.start()
        self.room = self.host.rooms[0] if self.host.rooms else self.host.open_room("Hall")
        for phone in self.phones:
            phone.connect(self.room)
        self.connection = await self.room.intake.connect("laptop")
        await self.send_again(self.room.room.saved.get("laptop", 0))

    async def send_again(self, acknowledged):
        for place in range(max(acknowledged - self.rng.randrange(3), 0), len(self.sent)):
            await self.deliver(place)

    async def deliver(self, place):
        name, *arguments = self.sent[place]
        intake = self.room.intake
        await intake.accept(place + 1, lambda: getattr(intake, name)(*arguments))

    async def send(self, *message):
        self.sent.append(message)
        await self.deliver(len(self.sent) - 1)

    async def transcribed(self):
        await self.room.room.changed.until(lambda: self.room.pipeline.transcribed)

    @property
    def current(self):
        return self.talks[max(self.talks)]

    def begin_talk(self):
        self.current.open = False
        self.current.over = True
        self.talks[max(self.talks) + 1] = Talk()

    def hear(self, words):
        if self.current.over:
            self.begin_talk()
        talk = self.current
        if not talk.open:
            talk.lines.append([])
            talk.open = True
        talk.lines[-1] += words
        if len(talk.lines) - 1 in talk.struck:
            self.gone |= set(words)
        elif self.for_zoom is not None:
            self.for_zoom |= set(words)

    async def do_type(self, words=()):
        if self.sounding:
            await self.do_pause()
        words = [*words, *(word(next(self.numbers)) for _ in range(self.rng.randint(1, 3)))]
        self.hear(words)
        end = self.rng.random() < 0.6 or len(self.current.lines[-1]) > 6
        self.current.open = not end
        await self.send("text", " ".join(words), end, None)

    async def do_speak(self):
        if not self.sounding:
            self.current.open = False
            await self.send("audio", 16_000, False)
            self.sounding = True
        self.hear([word(number := next(self.numbers))])
        await self.send("samples", scripted.spoken(number))
        if len(self.current.lines[-1]) > 6:
            await self.do_pause()

    async def do_pause(self):
        self.current.open = self.sounding = False
        await self.send("stop", "pause")

    async def do_next_talk(self):
        self.begin_talk()
        await self.send("turn", "talk", json.dumps({"title": "Next", "context": None}))

    async def do_end_talk(self):
        self.current.open = self.sounding = False
        self.current.over = True
        await self.send("turn", "end_talk")

    def choose_line(self, ended):
        found = [
            (number, line)
            for number, talk in self.talks.items()
            for line in range(len(talk.lines) - (ended and talk.open))
            if line not in talk.struck
        ]
        return self.rng.choice(found[-6:]) if found else None

    def remove(self, words):
        self.gone |= set(words)
        self.zoom.requests.clear()
        if self.for_zoom:
            self.for_zoom -= set(words)

    async def do_strike(self):
        if place := self.choose_line(ended=False):
            await self.transcribed()
            await commands.strike(self.room.room, *place)
            talk = self.talks[place[0]]
            talk.struck.add(place[1])
            self.remove(talk.lines[place[1]])
            self.undoable.append(place)

    async def do_undo(self):
        await self.transcribed()
        place = self.undoable.pop() if self.undoable else None
        if place in self.room.room.struck and (talk := self.talks.get(place[0])):
            self.gone -= set(talk.lines[place[1]])
            talk.struck.remove(place[1])
            await commands.unstrike(self.room.room, *place)

    async def do_correct(self):
        if place := self.choose_line(ended=True):
            await self.transcribed()
            words = self.talks[place[0]].lines[place[1]]
            if self.for_zoom:
                self.for_zoom -= set(words)
            words[self.rng.randrange(len(words)) :] = [word(next(self.numbers))]
            await commands.correct(self.room.room, *place, " ".join(words))

    async def do_delete(self):
        if over := [number for number, talk in self.talks.items() if talk.over]:
            await self.transcribed()
            await commands.delete_talk(self.room.room, number := self.rng.choice(over))
            if number == max(self.talks):
                self.begin_talk()
            self.remove([each for line in self.talks.pop(number).lines for each in line])

    async def do_term(self):
        term = word(next(self.numbers))
        self.terms[term] = "Term" + term
        change = events.TermsChanged({tag: {term: self.terms[term]} for tag in TARGETS}, False)
        await self.room.change_terms(change, 10_000)
        await self.do_type([term])

    async def do_zoom(self):
        if self.for_zoom is None:
            await self.transcribed()
            await self.room.set_output("zoom", ADDRESS, "de")
            self.for_zoom = set()
        elif self.rng.random() < 0.2:
            await self.room.set_output("zoom", "", "de")
            self.for_zoom = None
        else:
            self.zoom.trouble = None if self.zoom.trouble else self.rng.choice(["fails", "lags"])

    async def do_trouble(self):
        translator = self.rng.choice(list(self.translators.values()))
        if translator.trouble:
            translator.mend()
        else:
            translator.trouble = self.rng.choice(["hangs", 401, 503])

    async def do_recogniser_fault(self):
        if not self.faults:
            await self.transcribed()
            self.faults.append(RuntimeError("The recogniser fails once."))

    async def do_drop(self):
        self.rng.choice(self.phones).connect(self.room)
        self.room.intake.disconnect(self.connection, on_purpose=False)
        self.connection = await self.room.intake.connect("laptop")
        await self.send_again(self.room.room.saved.get("laptop", 0))

    async def do_stall(self):
        time.sleep(0.05)

    async def kill(self):
        """Nothing more is written, and no task gets to finish."""
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await asyncio.to_thread(self.room.room._store.close)

    async def do_kill(self):
        await self.kill()
        await self.start()

    def expected(self, talk, language):
        """Its lines, of which an open one may lack its last words in a translation."""
        lines = [line for number, line in enumerate(talk.lines) if number not in talk.struck]
        if language == SOURCE:
            return lines
        return [[self.terms.get(w) or translated(w, language) for w in line] for line in lines]

    def check_text(self, found, talk, language):
        self.check_gone(str(found))
        if language != SOURCE and self.translators[language].trouble:
            return
        expected = self.expected(talk, language)
        if language != SOURCE and talk.open and len(talk.lines) - 1 not in talk.struck:
            found = [*found, []][: len(expected)] if len(found) < len(expected) else found
            expected[-1] = expected[-1][: max(len(found[-1]), len(expected[-1]) - 2)]
        assert found == expected, language

    def check_gone(self, text):
        assert not self.gone & set(re.findall("zq....", text))

    async def check(self):
        room = self.room.room
        assert [(n, t.over) for n, t in room.state.talks.items()] == [
            (n, t.over) for n, t in self.talks.items()
        ]
        for phone in self.phones:
            self.check_text(phone.text(), self.current, phone.language)
        for (number, talk), language in itertools.product(self.talks.items(), (SOURCE, *TARGETS)):
            text = await downloads.live_version(room, number, language, "txt")
            self.check_text([line.split() for line in text.splitlines()], talk, language)
        self.check_zoom()
        self.check_disk()

    def check_zoom(self):
        self.check_gone(" ".join(self.zoom.requests))
        taken = re.findall("zq....", " ".join(self.zoom.taken.values()))
        owed = (self.for_zoom or set()) - set(self.current.lines[-1] if self.current.open else ())
        assert [each for each in taken if each in owed] == sorted(owed & set(taken))
        if owed and not (self.zoom.trouble == "fails" or self.translators["de"].trouble):
            assert len(owed - set(taken)) <= self.room.outputs()["zoom"]["skipped"]

    def check_disk(self):
        for path in self.folder.rglob("*"):
            try:
                content = path.read_bytes().decode("latin-1") if path.is_file() else ""
            except FileNotFoundError:
                continue
            words = set(re.findall("zq[a-k]{4}", content)) - self.terms.keys()
            assert not words & self.gone, path
            assert "unguessable" not in content or self.for_zoom is not None, path
            assert "unguessable" not in content or not path.stat().st_mode & 0o077
        if not any(each.trouble for each in self.translators.values()):
            for number, talk in self.talks.items():
                for language in (SOURCE, *TARGETS) if talk.over else ():
                    path = self.folder / f"talks/{self.room.state.id}/{number}.{language}.txt"
                    assert path.exists(), path
                    lines = [line.split() for line in path.read_text().splitlines()]
                    assert lines == self.expected(talk, language)

    async def agrees(self):
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return await self.check()
            except (AssertionError, FileNotFoundError):
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.01)

    async def finish(self):
        self.zoom.trouble = None
        for translator in self.translators.values():
            translator.mend()
        await self.do_end_talk()
        await self.agrees()
        for (number, talk), language in itertools.product(self.talks.items(), TARGETS):
            clean = await self.room.clean_version(number, language, "txt")
            assert [line.split() for line in clean.splitlines()] == self.expected(talk, language)
        await self.room.close(abandon=False)
        await self.host.stop()
        async with (
            host := Host(scripted.models(self.translators.values()), 1, self.folder)
        ).running():
            packed = zipfile.ZipFile(io.BytesIO(await downloads.archive([host.rooms[0].room])))
        for language in (SOURCE, *TARGETS):
            texts = [packed.read(n) for n in packed.namelist() if n.endswith(f".{language}.txt")]
            found = [[line.split() for line in text.decode().splitlines()] for text in texts]
            assert found == [self.expected(t, language) for t in self.talks.values() if t.lines]


ACTIONS = [name for name in vars(Day) if name.startswith("do_")] + ["do_type", "do_speak"] * 3


async def run_day(seed, folder, zoom):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    day = Day(seed, folder, zoom)
    done = []
    try:
        await day.start()
        for _ in range(STEPS):
            for action in day.rng.choices(ACTIONS, k=day.rng.randint(1, 4)):
                done.append(action.removeprefix("do_"))
                async with asyncio.timeout(PATIENCE):
                    await getattr(day, action)()
            done.append("|")
            await day.agrees()
        async with asyncio.timeout(3 * PATIENCE):
            await day.finish()
    except BaseException as error:
        error.add_note(f"Seed {seed}: {' '.join(done)}")
        raise
    finally:
        for translator in day.translators.values():
            translator.mend()


def seeds(first):
    deadline = time.monotonic() + float(os.environ.get("SOAK_SECONDS", 0)) / 4
    yield first
    yield from itertools.takewhile(
        lambda _: time.monotonic() < deadline, itertools.count(first + 4, 4)
    )


@pytest.mark.parametrize("first", range(4))
def test_every_view_and_the_disk_agree_with_the_model(first, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(hosted, "TICK_SECONDS", 0.01)
    monkeypatch.setattr(hosted, "_RETRY_SECONDS", 0.02)
    monkeypatch.setattr(outputs, "_PHRASE_SECONDS", 0.02)
    monkeypatch.setattr(outputs, "_FIRST_PAUSE", 0.005)
    monkeypatch.setattr(scheduler, "_STALLED_SECONDS", 0.3)
    monkeypatch.setattr(scheduler, "_FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(scheduler, "_LONGEST_RETRY_SECONDS", 0.02)
    for seed in seeds(first):
        with monkeypatch.context() as own:
            asyncio.run(run_day(seed, tmp_path / str(seed), scripted.zoom(own)))
        failures = {str(each.exc_info[1]) for each in caplog.records if each.exc_info}
        assert failures <= {"The recogniser fails once."}, seed
        caplog.clear()
