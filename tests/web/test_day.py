"""A day run from the browser alone, and then any sequence of its events, against a simple model.

With SOAK_SECONDS=3600 in the environment, and `-o faulthandler_timeout=0`, it goes on for an hour.
"""

import os
import random
import re
import signal
import time
import zipfile
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import toy
from browsing import LAPTOP, PHONE, chromium, needs_chromium, page_at, translations
from playwright.sync_api import expect
from serving import SECRET, Network, eventually, server, zoom

pytestmark = [needs_chromium, pytest.mark.slow]

DAY = "type type correct end type stall next type kill delete"


def new_talk():
    """Each line is its source and its translation, or None once it is struck."""
    return SimpleNamespace(lines=[], over=False)


class Hall:
    """Each `do_` method does one thing to both the pages and the model."""

    def __init__(self, day, name):
        self.day = day
        self.name = name
        self.talks = {1: new_talk()}
        self.side = 1  # Of each line, that the phone shows.
        day.desk.get_by_label("The new room's name").fill(name)
        day.desk.keyboard.press("Enter")
        self.card = day.desk.get_by_role("region", name=name)
        self.speaker = day.open(self.link("Speaker's page"), LAPTOP)
        self.phone = day.open(self.link("Captions"), PHONE)
        for part in ("Read, correct", "Rename, renew"):
            self.card.get_by_text(part).click()

    def link(self, name):
        return self.card.get_by_role("link", name=name).get_attribute("href")

    @property
    def current(self):
        return self.talks[max(self.talks)]

    def begin_talk(self):
        self.current.over = True
        self.talks[max(self.talks) + 1] = new_talk()

    def do_type(self):
        if self.current.over:
            self.begin_talk()
        self.current.lines.append(line := self.day.sentence())
        self.speaker.get_by_label("Text to translate").fill(line[0])
        self.speaker.keyboard.press("Enter")

    def do_end(self):
        if not self.current.over:
            self.speaker.get_by_role("button", name="End the talk").click()
            self.current.over = True

    def do_next(self):
        if self.current.lines or self.current.over:
            self.card.get_by_label("The next talk's title").fill(
                title := f"Part {max(self.talks) + 1}"
            )
            self.card.get_by_role("button", name="Start the next talk").click()
            expect(self.card.get_by_label("The next talk's title")).to_have_value("")
            expect(self.phone.get_by_role("heading", level=1)).to_contain_text(title)
            self.begin_talk()

    def edit(self):
        """Open one of the last lines' dialog, on the speaker's page or on the organiser's."""
        lines = [
            (number, place)
            for number, talk in self.talks.items()
            for place, line in enumerate(talk.lines)
            if line
        ]
        if not lines:
            return None, None, None
        number, place = self.day.rng.choice(lines[-6:])
        talk = self.talks[number]
        page, within = self.speaker, self.speaker
        if talk is not self.current or self.day.rng.random() < 0.5:
            page, within = self.day.desk, self.card
            self.card.get_by_label("Talk", exact=True).select_option(str(number))
            expect(within.locator(".target")).to_have_text(shown(talk, 1))
        within.locator(f'[data-line="{place}"]').get_by_role("button", name="Edit").click()
        expect(page.get_by_label("What was said")).to_have_value(talk.lines[place][0])
        return page, talk, place

    def do_correct(self):
        page, talk, place = self.edit()
        if page:
            talk.lines[place] = line = self.day.sentence()
            page.get_by_label("What was said").fill(line[0])
            page.get_by_role("button", name="Correct it").click()
            expect(page.get_by_role("dialog")).to_be_hidden()

    def do_strike(self):
        page, talk, place = self.edit()
        if page:
            page.get_by_role("button", name="Strike the line").click()
            expect(page.get_by_role("dialog")).to_be_hidden()
            if self.day.rng.random() < 0.3:
                with page.expect_response(re.compile("/lines/")):
                    page.get_by_role("button", name="Undo").click()
            else:
                talk.lines[place] = None

    def do_delete(self):
        if over := [number for number, talk in self.talks.items() if talk.over and talk.lines]:
            number = self.day.rng.choice(over)
            choice = self.card.get_by_label("Talk", exact=True)
            choice.select_option(str(number))
            self.card.get_by_role("button", name="Delete this talk").click()
            expect(choice.locator(f'[value="{number}"]')).to_have_count(0)
            if number == max(self.talks):
                self.begin_talk()
            del self.talks[number]

    def do_language(self):
        self.side = 1 - self.side
        self.phone.get_by_label("Language").select_option(["vf", "en"][self.side])

    def do_reload(self):
        self.do_type()
        self.day.rng.choice([self.speaker, self.phone]).reload()

    def do_new_link(self):
        old = self.link("Captions")
        self.card.get_by_role("button", name="New link for the audience").click()
        expect(self.phone.get_by_role("status")).to_have_text("Closed")
        expect(translations(self.phone)).to_have_count(0)
        expect(self.card.get_by_role("link", name="Captions")).not_to_have_attribute("href", old)
        self.phone.goto(self.link("Captions"))
        for part in ("Read, correct", "Rename, renew"):
            self.card.get_by_text(part).click()

    def do_new_key(self):
        old = self.link("Speaker's page")
        self.card.get_by_role("button", name="New link for speakers").click()
        expect(self.speaker.locator("#warning")).to_contain_text("new key")
        expect(self.card.get_by_role("link", name="Speaker")).not_to_have_attribute("href", old)
        with self.speaker.expect_event("load"):
            self.speaker.evaluate("url => location.assign(url)", self.link("Speaker's page"))

    def do_cut(self):
        self.do_type()
        self.day.network.cut()
        self.do_type()
        self.day.network.mend()

    def do_delay(self):
        self.day.network.delay = 0 if self.day.network.delay else 0.05

    def do_stall(self):
        self.do_type()
        self.day.api.process.send_signal(signal.SIGSTOP)
        self.do_type()
        self.speaker.wait_for_timeout(self.day.stall_ms)
        self.day.api.process.send_signal(signal.SIGCONT)
        self.do_type()

    def do_kill(self):
        self.do_type()
        self.day.api.process.kill()
        self.day.api.process.wait()
        self.do_type()
        self.day.start_server()

    def check(self):
        expect(translations(self.phone)).to_have_text(shown(self.current, self.side))
        expect(translations(self.speaker)).to_have_text(shown(self.current, 1))
        expect(self.speaker.locator("#warning")).to_be_empty()
        expect(self.speaker.locator("#text")).to_be_enabled()
        for state in (self.speaker.locator("#state"), self.phone.locator("#state")):
            expect(state).to_have_text("Ended" if self.current.over else re.compile("Wai|Liv|Pau"))


def shown(talk, side):
    return [line[side] for line in talk.lines if line]


class Day:
    def __init__(self, stack, model, out):
        self.stack = stack
        self.rng = random.Random(int(os.environ.get("SOAK_SECONDS", 0)))
        self.network = Network()
        self.port = self.network.new_target()
        self.options = ["--model", model, "--policy=batch", "--rooms=0", "--out", out]
        self.options += ["--url", self.network.base]
        self.stall_ms = 500
        self.browser = stack.enter_context(chromium())
        self.start_server()
        self.desk = self.open(f"{self.network.base}/organiser#{SECRET}", LAPTOP)

    def start_server(self):
        self.api = self.stack.enter_context(server(*self.options, port=self.port))

    def open(self, url, viewport):
        page = self.stack.enter_context(page_at(self.browser, url, viewport=viewport))
        page.set_default_timeout(60_000)
        page.on("dialog", lambda dialog: dialog.accept())
        return page

    def sentence(self):
        """One that the toy model is known to get right."""
        return self.rng.choice(toy.pairs(40, 5))

    def check_zip(self, halls):
        with self.desk.expect_download() as download:
            self.desk.get_by_role("button", name="Download all transcripts").click()
        packed = zipfile.ZipFile(download.value.path())
        found = {}
        for name in packed.namelist():
            own = (
                r"(\w+)/\d{4}-\d\d-\d\d-talk-(\d+)[^/]*/\1-\d{4}-\d\d-\d\d-talk-\2.*\.(\w\w)\.(\w+)"
            )
            room, number, language, kind = re.fullmatch(own, name).groups()
            if kind == "txt":
                found[room, int(number), language] = packed.read(name).decode().splitlines()
        assert found == {
            (hall.name, number, language): shown(talk, side)
            for hall in halls
            for number, talk in hall.talks.items()
            for side, language in enumerate(["vf", "en"])
            if talk.lines
        }


def test_the_pages_and_the_zip_hold_exactly_what_was_said(toy_model, tmp_path):
    with ExitStack() as stack:
        service = stack.enter_context(zoom())
        day = Day(stack, toy_model, tmp_path)
        halls = [Hall(day, name) for name in ("Aula", "Studio")]
        card = halls[1].card
        card.get_by_text("Send captions to Zoom").click()
        card.get_by_label("Its caption address").fill(service.url)
        card.get_by_role("button", name="Send", exact=True).click()
        expect(card.locator(".outputs")).to_contain_text("Zoom (127.0.0.1, en): waiting")

        def do(hall, actions):
            for action in actions:
                print(hall.name, action, flush=True)
                getattr(hall, f"do_{action}")()
                hall.check()

        do(halls[1], ["type", "next", "type", "end", "type"])
        do(halls[0], DAY.split())
        do(halls[1], ["type"])
        said = " ".join(line for talk in halls[1].talks.values() for line in shown(talk, 1))
        eventually(lambda: "".join(service.taken.values()).split() == said.split())
        day.check_zip(halls)

        actions = [name.removeprefix("do_") for name in vars(Hall) if name.startswith("do_")]
        for action in day.rng.sample(actions, len(actions)):
            do(day.rng.choice(halls), [action] if action not in DAY else ["type"])
        deadline = time.monotonic() + float(os.environ.get("SOAK_SECONDS", 0))
        while time.monotonic() < deadline:
            day.stall_ms = day.rng.choice([500, 3000, 10_000])
            do(day.rng.choice(halls), [day.rng.choice([*actions, "type", "type"])])
        day.check_zip(halls)
