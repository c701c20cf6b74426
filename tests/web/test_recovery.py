"""What a real server has accepted, it keeps: through disconnections, kills, backlogs and faults."""

import json
import random
import resource
import signal
import subprocess
import time
from contextlib import ExitStack, suppress

import numpy as np
import psutil
import pytest
import srt
import toy
from recording import SAID, pcm, samples, silence
from serving import ended, error_of, eventually, read_until, receive, send, server, settle, text_of
from websockets.exceptions import ConnectionClosed

from benchmarks.speech import word_error_rate

SOURCES, TARGETS = zip(*toy.pairs(40, 5), strict=True)
T5 = ["--model", "google-t5/t5-small", "--pair", "en-de"]
PLUG_INS = """
import os, time

class Slow:
    def commits(self, state):
        time.sleep(0.02)
        while os.path.exists("stalled"):
            time.sleep(0.02)
        if "kaputt" in state.source:
            raise KeyError("a fault in the policy")
        return state.lag >= 2
"""


@pytest.fixture
def slow(tmp_path, monkeypatch):
    """Options for a slow translator, which stalls while the file `stalled` exists."""
    (tmp_path / "slow.py").write_text(PLUG_INS)
    monkeypatch.chdir(tmp_path)
    return ["--policy", "slow:Slow", "--out", tmp_path / "rooms", "silence=0"]


def text(words, end=False):
    return json.dumps({"type": "text", "text": words, "end": end})


def audio(sound):
    blocks = np.array_split(sound, len(sound) // 1600)
    return [json.dumps({"type": "audio", "rate": 16_000}), *map(pcm, blocks), '{"type": "pause"}']


def send_through_faults(options, messages, rng, kills):
    """As the speaker's page does, it sends again whatever is not acknowledged."""
    with ExitStack() as stack:
        api = stack.enter_context(server(*options))
        room, acknowledged, lines, count = api.open_room(), 0, {}, 0
        kill_at = sorted(rng.sample(range(5, len(messages) - 5), kills))
        while acknowledged < len(messages):
            with suppress(ConnectionClosed, OSError):
                # Its last acknowledgement may never have come.
                first = max(acknowledged - rng.randrange(3), 0)
                with api.speak(room, sender="laptop", first=first + 1) as speaker:
                    stop = min(acknowledged + rng.randint(1, len(messages) // 8), len(messages))
                    for message in messages[first:stop]:
                        speaker.send(message)
                        time.sleep(rng.choice([0, 0, 0.03]))
                    if stop == len(messages) or rng.random() < 0.7:
                        while acknowledged < stop - rng.randrange(2):
                            acknowledged = receive(speaker)["accepted"]
                    speaker.socket.shutdown(2)  # With no goodbye.
            with api.listen(room, f"after={count}") as listener:
                count = read_until(listener, lines, lambda m, n=count: m["after"] == n)["count"]
            if kill_at and acknowledged >= kill_at[0]:
                api.process.send_signal(signal.SIGKILL if len(kill_at) > 1 else signal.SIGTERM)
                api.process.wait()
                api, kill_at = stack.enter_context(server(*options)), kill_at[1:]
        assert api.call("DELETE", room.path, room.key).json()["state"] == "ended"
        with api.listen(room, f"after={count}") as listener:
            read_until(listener, lines, ended)
        source, target = (api.call("GET", room.path).json()[k] for k in ("source", "languages"))
        assert text_of(lines) == api.transcript(room, f"{target[0]['code']}.txt")
        return api.transcript(room, f"{source['code']}.txt").splitlines(), list(lines.values())


def word_messages(rng, sentences):
    for sentence in sentences:
        words = sentence.split()
        if rng.random() < 0.3:
            for length in range(1, len(words)):
                yield json.dumps({"type": "text", "text": " ".join(words[:length]), "final": False})
            yield json.dumps({"type": "text", "text": sentence, "final": True, "end": True})
            continue
        while words:
            count = rng.randint(1, 3)
            yield text(" ".join(words[:count]), end=count >= len(words))
            words = words[count:]


@pytest.mark.slow
def test_random_text_and_audio_are_kept_once_and_in_order(slow):
    rng, messages, said = random.Random(1), [], []
    for number in range(3):
        typed = [f"Room {number}{i} is on the left." for i in range(3)]
        messages += [*word_messages(rng, typed), *audio(np.concatenate([silence(1), samples()]))]
        said += [*typed, SAID]
    options = [*T5, "--asr", "openai/whisper-base", *slow]
    source, target = send_through_faults(options, messages, rng, 2)
    assert [line for line in source if "Room" in line] == [s for s in said if "Room" in s]
    assert word_error_rate(" ".join(source), " ".join(said)) < 3 and len(target) == len(source)


@pytest.mark.slow
def test_a_sentence_goes_on_after_a_kill_as_if_there_had_been_none(toy_model, tmp_path):
    options = ["--model", toy_model, "--policy", "wait-k:2", "--out", tmp_path, "silence=0"]
    with server(*options) as api:
        rooms = api.open_room(), api.open_room()
        for room, messages in zip(rooms, (2, 1), strict=True):
            with api.speak(room, sender="a") as speaker:
                speaker.send(text("ana pan hon miru"))
                eventually(lambda room=room: len(api.transcript(room, "en.txt").split()) == 3)
                if messages == 2:
                    speaker.send(text("ima stop", end=True))
                    settle(speaker, "end")
                else:
                    api.process.kill()
    with server(*options) as api, api.speak(rooms[1], sender="a", first=2) as speaker:
        speaker.send(text("ima stop", end=True))
        settle(speaker, "end")
        for name in ("vf.txt", "en.txt"):
            assert api.transcript(rooms[1], name) == api.transcript(rooms[0], name) != ""


@pytest.mark.slow
@pytest.mark.long
def test_a_backlog_of_audio_gives_the_same_sentences_at_the_same_places():
    sound = np.concatenate([samples(), silence(3), samples(), samples()[: len(samples()) // 2]])
    found = []
    with server(*T5, "--asr", "openai/whisper-base") as api:
        for paced in (False, True):
            with api.speak(room := api.open_room()) as speaker:
                for message in audio(sound):
                    speaker.send(message)
                    time.sleep(0.1 * paced)
                settle(speaker, "end")
            found.append(list(srt.parse(api.transcript(room, "en.srt"))))
    assert [cue.content for cue in found[0]] == [cue.content for cue in found[1]]
    starts = [[cue.start.total_seconds() for cue in cues] for cues in found]
    assert starts[0] == pytest.approx(starts[1], abs=0.5) and starts[0][-1] > 15


def test_a_stalled_translator_costs_lag_and_no_words(toy_model, slow, tmp_path):
    with server("--model", toy_model, *slow, "max_backlog_words=200") as api:
        whole, abandoned = api.open_room(), api.open_room()
        (tmp_path / "stalled").touch()
        with api.speak(abandoned) as speaker:
            speaker.send(text("ana pan"))
            receive(speaker, lambda message: message["heard"])
            with suppress(ConnectionClosed):
                for source in SOURCES:
                    speaker.send(text(source, end=True))
                    time.sleep(0.01)
            refusal = error_of(speaker)
        assert refusal["code"] == "too_far_behind" and "max_backlog_words" in refusal["message"]
        accepted = " ".join(["ana pan", *SOURCES[: refusal["number"] - 2]]).split()
        eventually(lambda: api.transcript(abandoned, "vf.txt").split() == accepted)
        left = api.call("DELETE", f"{abandoned.path}?abandon=true", abandoned.key).json()
        assert left["state"] == "ended"
        with api.speak(whole) as speaker:
            for source in SOURCES[:5]:
                speaker.send(text(source, end=True))
            send(speaker, "end")
            status = receive(speaker, lambda message: message["accepted"] == 6)
            assert status["finishing"] and api.call("GET", whole.path).json()["finishing"]
            speaker.send(text("too late"))
        (tmp_path / "stalled").unlink()
        eventually(lambda: api.call("GET", whole.path).json()["state"] == "ended")
        stored = tmp_path / "rooms" / "ended" / f"{whole.room}.en.txt"
        assert (
            stored.read_text() == api.transcript(whole, "en.txt") == "\n".join([*TARGETS[:5], ""])
        )


def test_a_flood_or_a_fault_holds_up_no_other_room_and_drops_no_sentence(toy_model, slow):
    with server("--model", toy_model, *slow) as api:
        flooded, quiet = api.open_room(), api.open_room()
        with api.speak(flooded) as flood, api.speak(quiet) as speaker:
            for _ in range(8):
                flood.send(text("\n".join(SOURCES * 25), end=True))
            speaker.send(text(SOURCES[0], end=True))
            speaker.send(text("ana kaputt miru"))
            assert "shown as it was said" in error_of(speaker)["message"]
            for words in ("ima stop", *SOURCES[1:3]):
                speaker.send(text(words, end=True))
            settle(speaker, "end")
            assert api.transcript(flooded, "en.txt").count("\n") < 8 * 25 * len(SOURCES)
        wanted = [TARGETS[0], "ana kaputt miru ima stop", *TARGETS[1:3]]
        assert api.transcript(quiet, "en.txt").splitlines() == wanted


@pytest.mark.slow
def test_a_full_disk_withholds_acknowledgement_and_loses_nothing(toy_model, tmp_path):
    options = ["--model", toy_model, "--policy", "wait-k:7", "--out", tmp_path]
    with server(*options, stderr=subprocess.PIPE) as api:
        room, process = api.open_room(), psutil.Process(api.process.pid)
        with api.speak(room) as speaker:
            speaker.send(text(SOURCES[0], end=True))
            receive(speaker, lambda message: message["accepted"] == 1)
            process.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
            speaker.send(text(SOURCES[1], end=True))
            assert receive(speaker, lambda message: message["unsaved"])["accepted"] == 1
            assert api.call("DELETE", room.path, room.key).json()["unsaved"]
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        api.process.terminate()
        assert "Traceback" not in api.process.communicate()[1]
    (tmp_path / "rooms" / f"{'0' * 32}.sqlite").write_text("It is damaged, and stops no other.")
    with server(*options) as api:
        assert api.call("GET", room.path).json()["state"] == "ended"
        assert api.transcript(room, "en.txt").splitlines() == list(TARGETS[:2])


@pytest.mark.slow
def test_rooms_follow_the_servers_glossary_and_a_table_must_name_its_languages(tmp_path):
    options = [*T5, "--pair", "en-fr", "--out", tmp_path, "--glossary", tmp_path / "terms.csv"]
    (tmp_path / "terms.csv").write_text("en,de,fr\ngarden,Hof,\n")
    with server(*options) as api:
        room, own = api.open_room(), api.open_room()

        def upload(table):
            return api.call("PUT", f"{own.path}/glossary", own.key, data=table).json()

        for table in ("garden,Park\n", "source,target\ngarden,Park\n"):
            assert "which language" in upload(table)["message"]
        long = "".join(f"{' '.join(f'w{row}x{i}' for i in range(2000))},a\n" for row in range(10))
        assert upload(f"en,de\n{long}") == {"de": 10, "fr": 0}
        assert upload("English,German,Frnch\ngarden,Park,parc\n") == {"de": 1, "fr": 0}
        with api.speak(own) as speaker:
            send(speaker, "lag", words=5)
            assert "no terms in French" in receive(speaker)["warning"]
    (tmp_path / "terms.csv").write_text("en,de\ngarden,Schlosspark\n")
    with server(*options) as api:
        for each, term in ((room, "Schlosspark"), (own, "Park")):
            with api.speak(each) as speaker:
                speaker.send(text("The garden is closed.", end=True))
                settle(speaker)
            assert term in api.transcript(each, "de.txt").split()
