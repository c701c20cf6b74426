"""What a room does when one thing fails, and what must not change afterwards."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
import scripted
import srt
from scripted import word

from simultrans.rooms import commands, downloads, events, tasks
from simultrans.rooms.host import Host
from simultrans.rooms.room import Refusal

NEXT = json.dumps({"title": "", "context": None})


@asynccontextmanager
async def hall(folder=None, languages=scripted.TARGETS, faults=()):
    translators = {tag: scripted.Translator(tag) for tag in languages}
    host = Host(scripted.models(translators.values(), faults), 2, folder)
    async with asyncio.timeout(60), host.running():
        room = host.rooms[0] if host.rooms else host.open_room()
        await room.intake.connect("")
        yield host, room, translators


def in_a_loop(test):
    def run(tmp_path, monkeypatch):
        asyncio.run(test(tmp_path, monkeypatch))

    return run


async def say(room, text, end=True):
    await room.intake.do(lambda: room.intake.text(text, end, None))


async def until(room, condition):
    await room.room.changed.until(condition)


async def text(room, language, talk=1, kind="txt"):
    await until(room, lambda: room.pipeline.transcribed)
    await until(room, lambda: not room.translations.is_awaited(talk, language))
    return await downloads.live_version(room.room, talk, language, kind)


@in_a_loop
async def test_a_wrong_key_is_named_and_stops_nothing_else(*_):
    async with hall() as (host, room, translators):
        translators["fr"].trouble = 401
        await say(room, "zqa zqb")
        await room.turn("talk", NEXT)
        await say(room, "zqc")
        assert await text(room, "de", 2) == "zqcde\n"
        assert "401" in room.warning and "SIMULTRANS_API_KEY" in room.warning and host.problems
        await asyncio.sleep(1)
        assert translators["fr"].asked < 8, "It backs off."
        translators["fr"].mend()
        await until(room, lambda: room.pipeline.idle)
        assert [await text(room, "fr", n) for n in (1, 2)] == ["zqafr zqbfr\n", "zqcfr\n"]
        await until(room, lambda: not host.problems)


@in_a_loop
async def test_a_sentence_that_fails_halfway_is_shown_once_as_it_was_said(*_):
    async with hall() as (_, room, translators):
        await say(room, "zqa zqb zqc", end=False)
        assert (await text(room, "de")).startswith("zqade")
        translators["de"].trouble = KeyError("a malformed reply")
        room.room.audience["drafts de"] += 1
        await say(room, "zqd")
        assert await text(room, "de") == "zqa zqb zqc zqd\n"
        translators["de"].mend()
        await say(room, "zqe")
        assert await text(room, "de") == "zqa zqb zqc zqd\nzqede\n"
        assert await text(room, "fr") == "zqafr zqbfr zqcfr zqdfr\nzqefr\n"


@in_a_loop
async def test_speech_that_always_fails_is_given_up_and_the_speaker_is_told(_, monkeypatch):
    monkeypatch.setattr(tasks, "_FIRST_PAUSE", 0.01)
    async with hall(faults=[RuntimeError()] * 3) as (_, room, _):
        await room.intake.do(lambda: room.intake.audio(16_000, False))
        for number in (1, 2):
            await room.intake.do(lambda n=number: room.intake.samples(scripted.spoken(n)))
        assert await text(room, "vf") == word(2) + "\n"
        assert "say it again" in room.pipeline.errors[0] and "Transcribing failed" in room.warning


@in_a_loop
async def test_a_paused_recording_keeps_its_times(*_):
    async with hall() as (_, room, _):
        for number, resume in enumerate((False, True, False)):
            await room.intake.do(lambda r=resume: room.intake.audio(16_000, r))
            await room.intake.do(lambda n=number: room.intake.samples(scripted.spoken(n + 1)))
            await room.intake.do(lambda: room.intake.stop("pause"))
            await asyncio.sleep(0.5)
        assert len(list(srt.parse(await text(room, "vf", kind="srt")))) == 3
        first, resumed, later = (
            line.words[0][1] for line in room.state.current.heard.lines.values()
        )
        assert resumed - first == pytest.approx(0.1, abs=0.01) and later - resumed >= 0.5


@in_a_loop
async def test_a_clean_version_keeps_its_terms_and_never_comes_in_another_language(tmp_path, _):
    async with hall(tmp_path) as (_, room, _):
        await say(room, "zqa zqb")
        await room.turn("talk", NEXT)
        await room.change_terms(events.TermsChanged({"de": {"zqb": "Later"}}, False), 100)
        assert await room.clean_version(1, "de", "txt") == "zqade zqbde\n"
        await room.close(abandon=False)
    async with hall(tmp_path, ["de"]) as (_, room, _):
        assert await room.clean_version(1, "de", "txt") == "zqade zqbde\n"
        with pytest.raises(Refusal, match="other languages"):
            await room.clean_version(1, "fr", "txt")
        await commands.strike(room.room, 1, 0)
        assert await room.clean_version(1, "de", "txt") == ""
        assert not any(b"zqa" in path.read_bytes() for path in tmp_path.rglob("*.*"))


@in_a_loop
async def test_an_address_that_is_entered_again_goes_on_counting(_, monkeypatch):
    service = scripted.zoom(monkeypatch)
    async with hall() as (_, room, _):
        for count, url in enumerate(["http://127.0.0.1/a"] * 2, 1):
            await room.set_output("youtube", url, "de")
            await say(room, "zqa.")
            await until(room, lambda: room.outputs()["youtube"]["sent"])
            await room.set_output("youtube", "", "de")
            assert list(service.taken) == list(range(1, count + 1))
