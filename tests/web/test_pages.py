"""The pages, in Chromium."""

import os
import re
import shutil
import wave
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import toy
from playwright.sync_api import expect, sync_playwright
from serving import SECRET, Network, eventually, send, server, settle

from simultrans.speech.audio import RATE, read_audio

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs `chromium` on the PATH")
expect.set_options(timeout=90_000)

SPEECH = Path(__file__).parents[2] / "simultrans/data/sample.opus"
SOURCES, TARGETS = zip(*toy.pairs(3, 5), strict=True)
PHONE = {"width": 390, "height": 780}


@contextmanager
def chromium(*flags):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=flags, chromium_sandbox=os.geteuid() != 0
        )
        yield browser
        browser.close()


@contextmanager
def page_at(browser, url, **options):
    """A page that raises no error, and asks nothing of any other site."""
    page, faults = browser.new_page(**options), []
    origin = re.match(r"http://[^/]+", url)[0]
    page.on("pageerror", faults.append)
    page.on("request", lambda r: origin in r.url or faults.append(r.url))
    page.goto(url)
    yield page
    page.close()
    assert not faults


def translations(page):
    return page.locator("#captions .target")


def test_typed_text_reaches_a_phone_which_survives_a_reload_and_a_killed_server(
    toy_model, tmp_path
):
    options = ["--model", toy_model, "--policy", "wait-k:7", "--out", tmp_path]
    with chromium() as browser, server(*options) as api:
        room = api.open_room()
        with page_at(browser, room.audience, viewport=PHONE) as phone:
            with page_at(browser, room.speaker) as speaker:
                expect(speaker.locator("#microphone")).to_be_disabled()
                for source in SOURCES[:2]:
                    speaker.get_by_label("Text to translate").fill(source)
                    speaker.keyboard.press("Enter")
                expect(translations(phone)).to_have_text(list(TARGETS[:2]))
                expect(speaker.locator("#listeners")).to_have_text("1")
                assert speaker.locator("#qr").evaluate("image => image.naturalWidth") > 0
            expect(phone.get_by_role("log")).to_contain_text(TARGETS[1])
            assert phone.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

            expect(phone.locator(".source").first).to_be_hidden()
            phone.get_by_text("Options").click()
            phone.get_by_label("Show the original").check()
            phone.reload()
            expect(translations(phone)).to_have_text(list(TARGETS[:2]))
            expect(phone.get_by_text(SOURCES[0])).to_be_visible()

            first = translations(phone).first.element_handle()
            api.process.kill()
            api.process.wait()
            expect(phone.get_by_role("status")).to_have_text("Reconnecting")
            with server(*options, port=api.base.rpartition(":")[2]) as again:
                with again.speak(room) as socket:
                    send(socket, "text", text=SOURCES[2], end=True)
                    settle(socket, "end")
                expect(translations(phone)).to_have_text(list(TARGETS))
                expect(phone.get_by_role("status")).to_have_text("Ended")
            assert first.evaluate("line => line.isConnected")  # Nothing was drawn again.


@pytest.mark.slow
def test_both_pages_notice_a_dead_connection_and_what_was_typed_comes_once(toy_model):
    network = Network()
    options = ["--model", toy_model, "--policy", "wait-k:7", "--url", network.base]
    with chromium() as browser, server(*options, port=network.new_target()) as api:
        room = api.open_room()
        with page_at(browser, room.audience) as phone, page_at(browser, room.speaker) as speaker:

            def type_in(text):
                speaker.get_by_label("Text to translate").fill(text)
                speaker.keyboard.press("Enter")

            type_in(SOURCES[0])
            expect(translations(phone)).to_have_text([TARGETS[0]])
            network.cut()
            type_in(SOURCES[1])
            for page in (phone, speaker):
                expect(page.locator("#state")).to_have_text("Reconnecting")
            expect(speaker.locator("#warning")).to_contain_text("Waiting to be sent: 1 line")
            network.mend()
            speaker.on("dialog", lambda dialog: dialog.accept())
            speaker.reload()
            type_in(too_long := "x" * 400)
            expect(speaker.locator("#text")).to_have_value(too_long)
            type_in(SOURCES[2])
            expect(translations(phone)).to_have_text(list(TARGETS))
            expect(speaker.locator("#warning")).to_be_empty()
        assert api.transcript(room, "vf.txt").splitlines() == list(SOURCES)


# Headless Chromium has no voices, so this stands in for a phone's, and says nothing until told.
VOICE = """
window.said = [];
window.SpeechSynthesisUtterance = function (text) { this.text = text; };
const voices = [{ lang: "en-GB", localService: true, default: true }];
const synthesis = { getVoices: () => voices, speak: (each) => said.push(each), cancel() {} };
Object.defineProperty(window, "speechSynthesis", { value: synthesis });
"""


def test_an_organiser_runs_talks_by_keyboard_and_a_phone_reads_and_listens(toy_model):
    options = ["--model", toy_model, "--policy", "wait-k:7", "--rooms=0"]
    with chromium() as browser, server(*options) as api:
        with page_at(browser, f"{api.base}/organiser", viewport=PHONE) as desk:
            for label, text in (
                ("secret", SECRET),
                ("room's name", "Hall <i>"),
                ("title", "First"),
            ):
                desk.get_by_label(label).fill(text)
                desk.keyboard.press("Enter")
            expect(desk.locator(".current")).to_have_text("First")
            (room,) = (
                SimpleNamespace(**each) for each in api.call("GET", "/v1/rooms", SECRET).json()
            )
            room.path = f"/v1/rooms/{room.room}"
            with (
                page_at(browser, room.audience, viewport=PHONE, locale="de") as phone,
                api.speak(room) as socket,
            ):
                phone.add_init_script(VOICE)
                phone.reload()
                expect(phone.get_by_role("heading", level=1)).to_have_text("Hall <i> · First")
                phone.get_by_label("Language").select_option("vf")
                phone.get_by_role("button", name="Anhören").press("Enter")
                expect(phone.get_by_role("alert")).to_contain_text("keine Stimme")
                phone.get_by_label("Sprache").select_option("en")
                phone.get_by_role("button", name="Listen").press("Enter")
                expect(phone.get_by_role("status")).to_have_text("Waiting")
                for number, source in enumerate(SOURCES, 1):
                    send(socket, "text", text=source, end=True)
                    expect(translations(phone)).to_have_text(list(TARGETS[:number]))
                    phone.evaluate("dispatchEvent(new Event('online'))")  # It reconnects.
                phone.wait_for_timeout(1700)
                said = phone.evaluate(
                    "() => { for (const each of said) each.onend(); return said; }"
                )
                assert " ".join(each["text"] for each in said).split() == " ".join(TARGETS).split()

                desk.get_by_text("Strike a caption").press("Enter")
                desk.get_by_role("button", name="Strike").first.press("Enter")
                expect(translations(phone)).to_have_text(list(TARGETS[1:]))
                desk.get_by_label("title").fill("Second")
                desk.keyboard.press("Enter")
                expect(phone.get_by_role("heading", level=1)).to_contain_text("Second")
                send(socket, "text", text=SOURCES[0], end=True)
                expect(translations(phone)).to_have_text([TARGETS[0]])
            desk.locator(".talk summary").press("Enter")
            with desk.expect_download() as download:
                desk.locator(".talk .download").first.press("Enter")
            assert download.value.suggested_filename == "talk-1-First.en.txt"
            assert desk.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        with page_at(browser, room.poster) as poster:
            expect(poster.locator("h1")).to_have_text("Hall <i>")


def test_a_reader_keeps_their_place_and_their_choices(toy_model):
    with chromium() as browser, server("--model", toy_model, "--policy", "batch") as api:
        with api.speak(room := api.open_room()) as socket:
            send(socket, "text", text="\n".join(source for source, _ in toy.pairs(40, 1)), end=True)
            settle(socket)
        with page_at(browser, room.audience, viewport=PHONE) as phone:
            last, tenth = phone.locator('[data-line="39"]'), phone.locator('[data-line="10"]')
            expect(last).to_be_in_viewport()
            phone.set_viewport_size({"width": 780, "height": 390})
            expect(last).to_be_in_viewport()
            tenth.evaluate("row => row.scrollIntoView()")
            expect(phone.locator("#latest")).to_be_visible()
            phone.get_by_text("Options").click()
            phone.get_by_label("Text size").fill("3")
            phone.get_by_label("Language").select_option("vf")
            expect(tenth.locator(".target")).to_have_attribute("lang", "vf")
            expect(tenth).to_be_in_viewport()
            phone.goto(room.audience)  # As by the QR code.
            expect(phone.get_by_label("Language")).to_have_value("vf")


def test_markup_stays_text_and_the_overlay_is_transparent(toy_model):
    markup = "<img src=x onerror=alert(1)> <b>ana</b>"
    with chromium() as browser, server("--model", toy_model, "--policy", "wait-k:2") as api:
        room = api.open_room()
        with page_at(browser, f"{room.overlay}?source=true") as page, api.speak(room) as socket:
            eventually(
                lambda: (
                    send(socket, "text", text=markup, end=True)
                    or page.wait_for_timeout(300)
                    or page.locator("#original").is_visible()
                )
            )
            expect(page.locator("#original")).to_have_text(markup)
            page.add_style_tag(content="main { left: 7px !important }")  # As OBS does.
            expect(page.locator("main")).to_have_css("left", "7px")
            settle(socket)
            page.reload()
            expect(page.locator("main")).to_have_class("faded")
            assert not page.locator("#captions img, #captions b").count()
            for part in ("html", "body"):
                expect(page.locator(part)).to_have_css("background-color", "rgba(0, 0, 0, 0)")
        with page_at(browser, room.speaker.replace(room.key, SECRET[::-1])) as page:
            expect(page.locator("#alert")).to_contain_text("not this room's key")
            expect(page.locator("#text")).to_be_disabled()


@pytest.mark.slow
def test_a_microphone_gives_captions_in_two_languages(tmp_path):
    with wave.open(str(tmp_path / "microphone.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        samples = np.concatenate([np.zeros(RATE), *read_audio(SPEECH), np.zeros(3 * RATE)])
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    (tmp_path / "terms.csv").write_text("English,German\nfountain,Springbrunnen\n")
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-audio-capture={tmp_path / 'microphone.wav'}%noloop"]
    options = ["--model", "google-t5/t5-small", "--pair", "en-de", "--pair", "en-fr"]
    with chromium(*flags) as browser, server(*options, "--asr", "openai/whisper-base") as api:
        room = api.open_room()
        with (
            page_at(browser, room.speaker) as speaker,
            page_at(browser, room.audience, viewport=PHONE, locale="fr-CA") as phone,
        ):
            expect(speaker.locator("#microphone")).to_be_enabled()
            speaker.locator("#glossary").set_input_files(tmp_path / "terms.csv")
            expect(speaker.locator("#terms")).to_have_text("Terms in use: 1.")
            speaker.locator("#wanted").fill("6")
            speaker.locator("#context").fill("A tour of the museum")
            speaker.locator("#context").blur()
            context = f"{room.path}/context"
            eventually(lambda: "tour" in api.call("GET", context, room.key).json()["context"])
            speaker.get_by_text("Start the microphone").click()
            eventually(lambda: speaker.locator("#level").evaluate("meter => meter.value") > -50)
            # How Whisper words and cuts live speech depends on how busy the machine is.
            captions = phone.locator("#captions")
            expect(captions).to_contain_text(re.compile(r"\b(pas|boire)\b"))
            phone.get_by_label("Langue").select_option("de")
            expect(captions).to_contain_text(re.compile("nicht|trinken"))

            speaker.locator("#recording").set_input_files(SPEECH)
            expect(speaker.locator("#playing")).to_have_text(SPEECH.name)
            expect(captions).to_contain_text(re.compile("(nicht|trinken).*Wasser.*nicht", re.S))
            expect(captions).to_contain_text("Springbrunnen")
            speaker.on("dialog", lambda dialog: dialog.accept())
            speaker.get_by_text("End the talk").click()
            expect(phone.get_by_role("status")).to_have_text("Warten")
