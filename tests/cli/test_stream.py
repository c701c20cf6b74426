"""`translate --stream`, its input and its captions, and the SimulEval agent."""

import contextlib
import html
import importlib.util
import itertools
import json
import os
import pty
import signal
import subprocess
import sys
import threading
import time

import pytest
import srt
import toy
import webvtt
from hypothesis import given
from hypothesis import strategies as st

from simultrans.cli import streaming
from simultrans.live.formats.captions import Captions
from simultrans.live.formats.text import PlainText
from simultrans.live.inputs import Input

PAIRS = [*toy.pairs(3, 8), ("", ""), *toy.pairs(5, 9)]
TEXT = "".join(f"{source}\n" for source, _ in PAIRS)


def words_of(output):
    return [(row["line"], row["word"], row["read"]) for row in map(json.loads, output.splitlines())]


def logged(folder):
    rows = map(json.loads, (folder / "instances.log").read_text().splitlines())
    return [(row["prediction"], row["delays"]) for row in rows]


@pytest.fixture
def start(toy_model):
    def run(*arguments, **pipes):
        command = toy.command("translate", "--stream", "--model", toy_model, *arguments)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | pipes
        return stack.enter_context(subprocess.Popen(command, bufsize=0, **pipes))

    with contextlib.ExitStack() as stack:
        yield run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_stream_of_lines_gives_what_translate_gives(cli, toy_model, toy_policy, encoding):
    options = ["translate", "--model", toy_model, "--policy", toy_policy]
    saved = TEXT.replace("\n", " \r\n").encode(encoding)
    assert cli(*options, "--stream", stdin=saved).out == cli(*options, stdin=saved).out
    streamed, whole = (
        cli(*options, *more, "--format=jsonl", stdin=saved) for more in (["--stream"], [])
    )
    assert words_of(streamed.out) == words_of(whole.out) != []


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("simuleval"), reason="Run 'make simuleval' first.")
def test_simulevals_own_command_gives_our_words_and_delays(cli, toy_model, toy_policy, tmp_path):
    source, target = toy.write_pairs(tmp_path, "test", toy.pairs(8, 9))
    ours = ["--model", toy_model, "--policy", toy_policy, "--source", source]
    assert cli("evaluate", *ours, "--reference", target, "--out", tmp_path / "ours").ok
    agent = ["--agent-class", "simultrans.live.simuleval_agent.SimulTransAgent"]
    command = [sys.executable, "-m", "simuleval.cli", *agent, *ours, "--target", target]
    result = subprocess.run(
        [*command, "--output", tmp_path / "theirs"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert logged(tmp_path / "theirs") == logged(tmp_path / "ours/logs/00-dqn")


def test_words_come_out_as_they_are_committed_and_ctrl_c_loses_none(start):
    process = start("--policy=wait-k:1", "--format=jsonl", "--silence=0")
    process.stdin.write(b"ana caf\xc3")  # Half of an é.
    assert json.loads(process.stdout.readline())["word"] == "ann"
    process.stdin.write(b"\xa9 ")
    assert json.loads(process.stdout.readline())["read"] == 2
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130 and process.stderr.read() == b""
    assert all(read == 2 for _, _, read in words_of(process.stdout.read().decode()))


def test_a_silence_flushes_and_a_closed_pipe_is_quiet(start):
    process = start("--policy=batch", "--silence=0.2")
    process.stdin.write(b"ana pan miru ima stop")
    assert process.stdout.readline() == b"ann sees bread now end\n"
    process.stdout.close()
    process.stdin.write(TEXT.encode())
    assert process.wait(60) == 1 and process.stderr.read() == b""


def test_a_slow_translator_makes_no_silence(tmp_path, monkeypatch):
    """The pipe never runs dry, and only the reader of its words is slow."""
    monkeypatch.setattr(streaming, "_BACKLOG", 2)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["word " * 8000], daemon=True).start()
    times, ends = [], []
    for event in streaming.inputs(streaming.Listener(pipe, 0.5), "text", "word"):
        if isinstance(event, Input):
            times.append(event.time)
            ends.append(event.end)
            if len(times) in (10, 3000):
                time.sleep(1)
    assert len(times) == 8001 and not any(ends[:-1])
    assert max(b - a for a, b in itertools.pairwise(times)) < 0.5


def test_a_terminal_shows_both_sides(start):
    reader, terminal = pty.openpty()
    process = start("--policy=batch", stdout=terminal)
    os.close(terminal)
    process.communicate(b"ana pan miru ima stop\n", 60)
    shown = b""
    with contextlib.suppress(OSError):
        while piece := os.read(reader, 1 << 16):
            shown += piece
    os.close(reader)
    assert any(
        b"ana pan miru ima stop" in row and b"ann sees bread now end" in row
        for row in shown.splitlines()
    )


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (b'{"text": "leo"\n', "line 2: not JSON"),
        (b'{"txt": "leo"}\n', 'line 2: no "text"'),
        (b'{"text": "leo", "end": "1s"}\n', 'line 2: "end" is not a number'),
        (b'{"text": "%s"}\n' % (b"x" * 301), "line 2: a word of 301 characters"),
        (b'{"text": "caf\xe9"}\n', "line 2: bytes that are not UTF-8"),
    ],
    ids=["syntax", "key", "time", "word", "bytes"],
)
def test_bad_json_is_placed_and_what_came_before_is_kept(cli, toy_model, bad, message):
    first = b'{"text": "ana pan miru ima stop"}\n'
    result = cli("translate", "--stream", "--model", toy_model, "--policy=batch", stdin=first + bad)
    assert message in result.error and result.out == "ann sees bread now end\n"


def test_an_endless_word_is_refused_with_its_position(cli, toy_model):
    result = cli(
        "translate", "--stream", "--model", toy_model, stdin=b"ana\nleo ki " + b"x" * 10**6
    )
    assert "line 2, word 3: longer than the limit" in result.error and result.out.count("\n") == 2


@given(cuts=st.lists(st.integers(0, 30), max_size=6), unit=st.sampled_from(["word", "char"]))
def test_where_reads_fall_changes_no_word(cuts, unit):
    text, parser = "ein  cafe\u0301\tam Meer\r\n\nか\u3099 x", PlainText("input", unit)
    bounds = [0, *sorted(cuts), len(text)]
    found = [a.text for i, j in itertools.pairwise(bounds) for a in parser.feed(text[i:j], 0)]
    found += [arrival.text for arrival in parser.finish(0)]
    expected = (
        text.split() if unit == "word" else [*"eincaf", "e\u0301", *"amMeer", "か\u3099", "x"]
    )
    assert [piece.strip() for piece in found if piece.strip()] == expected
    assert "".join(found).count("\n") == 2


def parsed(kind, text):
    if kind == "srt":
        return [
            (c.start.total_seconds(), c.end.total_seconds(), c.content) for c in srt.parse(text)
        ]

    def seconds(stamp):
        return sum(float(part) * 60**i for i, part in enumerate(reversed(stamp.split(":"))))

    return [(seconds(c.start), seconds(c.end), c.raw_text) for c in webvtt.from_string(text)]


@pytest.mark.parametrize("kind", ["vtt", "srt"])
def test_captions_are_readable_escaped_and_parse(kind, cli, toy_model):
    pieces, words = [], ["<b>bold</b>", "-->", "R&D", "&lt;", "{\\an8}", *["Straßenbahn"] * 40]
    captions = Captions(kind, " ", pieces.append)
    for i, word in enumerate(words):
        captions.add(word, 3599 + 0.6 * i)
    captions.end_cue()
    cues = parsed(kind, "".join(pieces))
    text = " ".join(cue[2] for cue in cues)
    assert "<b" not in text and "-->" not in text and len(text.split()) == len(words)
    shown = html.unescape(text) if kind == "vtt" else text.replace("\u2060", "")
    assert shown.split() == words and "{\\" not in text * (kind == "srt")
    assert all(1 <= round(end - begin, 3) <= 7 for begin, end, _ in cues) and cues[0][0] == 3599
    assert all(a[1] <= b[0] for a, b in itertools.pairwise(cues))
    assert all(
        cue[2].count("\n") <= 1 and max(map(len, cue[2].splitlines())) <= 42 for cue in cues[1:]
    )

    timed = "".join(
        json.dumps({"text": s, "time": 10 * i}) + "\n" for i, (s, _) in enumerate(PAIRS[:3])
    )
    options = ["translate", "--stream", "--model", toy_model, "--policy=wait-k:6", "--format", kind]
    cues = parsed(kind, cli(*options, stdin=timed.encode()).out)
    assert " ".join(cue[2] for cue in cues).split() == " ".join(t for _, t in PAIRS[:3]).split()
    assert cues[-1][0] >= 20
