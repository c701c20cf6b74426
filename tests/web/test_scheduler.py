import queue

import toy

from simultrans import LiveTranslator
from simultrans.live.stream import Input
from simultrans.web.scheduler import Channel, Job, Scheduler

PLUG_IN = """
class Brittle:
    def commits(self, state):
        if "su" in state.source:
            raise KeyError("a fault in the policy")
        return state.lag >= 2
"""


def test_a_long_or_broken_stream_holds_up_no_other(toy_model, tmp_path, monkeypatch):
    (tmp_path / "brittle.py").write_text(PLUG_IN)
    monkeypatch.chdir(tmp_path)
    live, events = LiveTranslator(toy_model, "brittle:Brittle"), queue.Queue()
    scheduler = Scheduler({"en": live})
    clean = [source for source, _ in toy.pairs(40, 1) if " su " not in source]
    texts = {"long": clean, "short": clean[:1], "broken": ["ana su miru ima stop", clean[0]]}
    for name, sources in texts.items():
        channel = Channel(
            live,
            0,
            lambda line, words, *_, name=name: events.put((name, line, "".join(words))),
            lambda message, name=name: events.put((name, -1, "")),
        )
        for text in ["\n".join(sources)] if name == "long" else sources:
            scheduler.submit(channel, Job(Input(text, end=True), 0))
        scheduler.submit(channel, Job(lambda _, name=name: events.put((name, None, "")), 0))
    scheduler.thread.start()
    seen = []
    while sum(line is None for _, line, _ in seen) < 3:
        seen.append(events.get(timeout=60))
    scheduler.stop()

    def said(name, line):
        return "".join(text for *key, text in seen if key == [name, line])

    assert [name for name, line, _ in seen if line is None] == ["short", "broken", "long"]
    assert [name for name, line, _ in seen if line == -1] == ["broken"]
    assert said("long", 0) == said("short", 0) == said("broken", 1) != ""
