"""The pages, in Chromium."""

import re
import wave
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import toy
from browsing import LAPTOP, PHONE, chromium, needs_chromium, page_at, translations
from playwright.sync_api import expect
from serving import SECRET, Client, Network, eventually, send, server, settle

from simultrans.speech.audio import RATE, read_audio

pytestmark = needs_chromium

SPEECH = Path(__file__).parents[2] / "simultrans/data/sample.opus"
SOURCES, TARGETS = zip(*toy.pairs(3, 5), strict=True)


@pytest.mark.slow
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

        with (
            page_at(browser, room.overlay) as overlay,
            Client(network.target).speak(room) as socket,
        ):

            def airs(number):
                send(socket, "text", text=SOURCES[number], end=True)
                settle(socket)
                overlay.wait_for_timeout(500)
                return TARGETS[number] in overlay.locator("#captions").text_content()

            eventually(lambda: airs(0))
            network.cut()
            assert not airs(1)
            network.mend()
            eventually(lambda: airs(2))
            assert TARGETS[1] not in overlay.locator("#captions").text_content(), "It is old."


# Headless Chromium has no voices, so this stands in for a phone's, and says nothing until told.
VOICE = """
window.said = [];
window.SpeechSynthesisUtterance = function (text) { this.text = text; };
const voices = [{ lang: "en-GB", localService: true, default: true }];
const synthesis = { getVoices: () => voices, speak: (each) => said.push(each), cancel() {} };
Object.defineProperty(window, "speechSynthesis", { value: synthesis });
"""
VOICE_FAULTS = """async () => {
    const { phrases, speaker, voiceFor } = await import("/static/voice.js");
    const pause = (ms) => new Promise((done) => setTimeout(done, ms));
    const voices = ["fr-CA", "fr_FR", "nb-NO"].map((lang) => ({ lang, localService: true }));
    speechSynthesis.getVoices = () => voices.map((each) => ({ ...each, default: false }));
    const voice = speaker(voiceFor("fr"));
    const backlog = phrases(voice.say);
    for (const line of [0, 1, 2]) backlog.add({ talk: 1, line, text: ` ${line}, and ${line}.` });
    voice.drop(({ line }) => line === 1);
    await pause(4000); // The first never tells of its end.
    for (const each of said) each.onend?.();
    return [voiceFor("fr").lang, voiceFor("no").lang, said.map(({ text }) => text), said[0].rate];
}"""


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

                desk.get_by_text("Read, correct or download").press("Enter")
                desk.get_by_role("button", name="Edit").first.press("Enter")
                desk.get_by_role("button", name="Strike the line").press("Enter")
                expect(translations(phone)).to_have_text(list(TARGETS[1:]))
                desk.get_by_label("title").fill("Second")
                desk.keyboard.press("Enter")  # The question that follows is dismissed.
                expect(desk.get_by_role("button", name="Start the next talk")).to_be_enabled()
                assert len(api.call("GET", f"{room.path}/talks").json()) == 1
                desk.once("dialog", lambda dialog: dialog.accept())
                desk.keyboard.press("Enter")
                expect(phone.get_by_role("heading", level=1)).to_contain_text("Second")
                send(socket, "text", text=SOURCES[0], end=True)
                expect(translations(phone)).to_have_text([TARGETS[0]])
                phone.get_by_text("Options").click()
                phone.get_by_label("Talk").select_option(label="First")
                expect(translations(phone)).to_have_text(list(TARGETS[1:]))
                phone.get_by_role("button", name="Back to the latest").click()
                expect(translations(phone)).to_have_text([TARGETS[0]])
            desk.get_by_label("Talk", exact=True).select_option("1")
            with desk.expect_download() as download:
                desk.locator(".download").first.press("Enter")
            assert download.value.suggested_filename == "talk-1-First.en.txt"
            assert desk.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        with page_at(browser, room.poster) as poster:
            expect(poster.locator("h1")).to_have_text("Hall <i>")
            expect(poster.get_by_role("alert")).to_contain_text("No phone can open")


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

            expect(last).to_be_in_viewport()
            phone.locator("#scroller").evaluate("box => box.scrollBy(0, -5)")  # As a slow drag.
            expect(phone.locator("#latest")).to_be_visible()
            with api.speak(room) as socket:
                send(socket, "talk")
                send(socket, "text", text="\n".join(s for s, _ in toy.pairs(41, 2)), end=True)
                expect(phone.locator('[data-line="40"]')).to_be_in_viewport()
        with page_at(browser, room.speaker, viewport=LAPTOP) as speaker:
            expect(speaker.locator('[data-line="40"]')).to_be_in_viewport(ratio=0.9)
            with page_at(browser, room.speaker) as other:
                expect(other.locator("#warning")).to_contain_text("open somewhere else")
                expect(speaker.locator("#text")).to_be_enabled()
                other.get_by_text("Speak from here instead").click()
                expect(other.locator("#text")).to_be_enabled()
                expect(speaker.locator("#text")).to_be_disabled()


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
        with page_at(browser, room.audience, locale="fr-FR") as page:
            page.evaluate(f"() => {{{VOICE}}}")
            *found, rate = page.evaluate(VOICE_FAULTS)
            assert found == ["fr_FR", "nb-NO", ["0,", "and 0.", "2,", "and 2."]] and rate > 1
        with page_at(browser, room.speaker.replace(room.key, SECRET[::-1])) as page:
            expect(page.locator("#warning")).to_contain_text("not this room's key")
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
            speaker.get_by_text("Start the microphone").dblclick()
            expect(speaker.locator("#sounding")).to_contain_text("Sending Fake")
            eventually(lambda: speaker.locator("#level").evaluate("meter => meter.value") > -50)
            # How Whisper words and cuts live speech depends on how busy the machine is.
            captions = phone.locator("#captions")
            expect(captions).to_contain_text(re.compile(r"\b(pas|boire)\b"))
            phone.get_by_label("Langue").select_option("de")
            expect(captions).to_contain_text(re.compile("nicht|trinken"))

            speaker.get_by_label("Text to translate").fill("Thank you.")
            speaker.keyboard.press("Enter")
            expect(captions).to_contain_text(re.compile("Dank|danke"))
            expect(speaker.locator("#warning")).to_contain_text("No sound is arriving from Fake")

            speaker.locator("#recording").set_input_files(SPEECH)
            expect(speaker.locator("#playing")).to_contain_text(SPEECH.name)
            speaker.get_by_label("Hear it here").uncheck()
            expect(captions).to_contain_text(re.compile("(nicht|trinken).*Wasser.*nicht", re.S))
            expect(captions).to_contain_text("Springbrunnen")
            speaker.on("dialog", lambda dialog: dialog.accept())
            speaker.get_by_text("End the talk").click()
            expect(phone.get_by_role("status")).to_have_text("Beendet")
            expect(speaker.locator("#player")).to_be_hidden()
            with speaker.expect_download() as download:
                speaker.locator(".download").first.click()
            assert "Springbrunnen" in download.value.path().read_text()
