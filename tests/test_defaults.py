"""What a user gets with no flags, over the real t5-small."""

import json

import pytest

from simultrans import LiveTranslator
from simultrans.data.sentences import SAMPLE_SENTENCES
from simultrans.data.text import read_lines
from simultrans.nmt.loading import load_translator

T5 = ["--model", "google-t5/t5-small", "--pair", "en-de"]
SENTENCES = list(read_lines(SAMPLE_SENTENCES))
# Long enough to be cut at a comma, under a policy that is writing by then.
LONG = ", and ".join(text.rstrip(".").lower() for text in SENTENCES[:6]).capitalize() + "."


@pytest.fixture(scope="module")
def t5():
    return load_translator("google-t5/t5-small", "en-de", precision="auto")


def test_a_stream_runs_under_auto(cli, t5):
    def reads(*options):
        result = cli("translate", "--stream", "--format=jsonl", *T5, *options, stdin=text.encode())
        return [json.loads(line)["read"] for line in result.out.splitlines()]

    text = "\n".join(SENTENCES[:3]) + "\n"
    library = [word.read for word in LiveTranslator(t5).stream().push(text)]
    assert reads() == library == [w.read for w in LiveTranslator(t5, "auto:4").stream().push(text)]
    assert library != [word.read for word in LiveTranslator(t5, "wait-k:3").stream().push(text)]


def test_waiting_for_the_whole_sentence_agrees_with_the_whole_sentence(cli, tmp_path):
    assert 50 < len(LONG.split()) < 99
    (tmp_path / "text").write_text("\n".join([*SENTENCES[::26], LONG]))
    policies = ["--policy=wait-k:99", "--policy=batch", "--policy=wait-k:4"]
    assert cli("evaluate", *T5, *policies, "--source", tmp_path / "text", "--out", tmp_path).ok
    patient, batch, quick = json.loads((tmp_path / "scores.json").read_text())
    assert [patient["BLEU"], batch["BLEU"]] == pytest.approx([100, 100]) and quick["BLEU"] < 95
    assert patient["precision"] == batch["precision"] == quick["precision"]


@pytest.mark.slow
def test_a_streams_words_do_not_depend_on_the_other_streams(t5):
    texts = [text + "\n" for text in SENTENCES[5::28]]
    live = LiveTranslator(t5.fresh())
    together = live.push_many({live.stream(): text for text in texts}).values()
    live = LiveTranslator(t5.fresh())
    for text, words in zip(texts, together, strict=True):
        alone = live.stream().push(text)
        assert [(word, word.read) for word in alone] == [(word, word.read) for word in words]
