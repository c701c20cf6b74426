"""Model-written inputs that release 1 got wrong. Each stands for a kind, under any policy."""

import json
import re
from pathlib import Path

import pytest
import torch

from simultrans import LiveTranslator
from simultrans.live.formats.parsers import PARSERS, input_format
from simultrans.live.text.glossary import Glossary
from simultrans.live.text.lexicon import accented_letters, missing_letter
from simultrans.live.text.normalise import as_first_word
from simultrans.live.text.prepare import Chunk, Preparation
from simultrans.live.text.restore import Restorer
from simultrans.metrics.fidelity import repeats
from simultrans.nmt.codec import Alphabet
from simultrans.nmt.loading import load_translator
from simultrans.nmt.loops import before_inner_loop
from simultrans.offline.lines import chunks_of, joined, translate_lines
from simultrans.policies.specs import load_policy

CASES = {
    case["kind"]: case["input"]
    for case in map(json.loads, Path(__file__).with_name("live-cases.jsonl").open(encoding="utf-8"))
}
# For each kind, a pattern for each line of the translation.
RIGHT = {
    "revision removes an earlier word": ["nicht"],
    "revision adds an earlier word": ["^(?!.*nicht.*nicht).*nicht"],
    "revision merges words": ["25 Katzen", "Hund"],
    "silence with no final": ["geschlossen", "(?i)wir.*morgen"],
    "empty partials hide a silence": ["geschlossen", "Montag"],
    "only the final has the full stop": ["Bus", "Wir"],
    "empty final": ["Arzt"],
    "word pieces": ["3,5 Millionen"],
    "is_final is ignored": ["^Ein Mann [^A-Z]+$"],
    "ellipsis": ["Bus"],
    "abbreviation": ["Schule"],
    "abbreviation before a number": ["4.*Mittag|Mittag.*4"],
    "number at a sentence's end": ["12", "Kinder"],
    "late comma": ["Dank"],
    "no words": ["^♪ ♪$"],
    "characters that the model lacks": ["Dvořák.*Muñoz.*Łódź.*¥500"],
    "a letter that the model cannot write": ["Österreich.*Öl"],
    "URL": [re.escape("https://example.org/~team/notes")],
    "capitals": ["Türen"],
    "loop": [r"^(\S+ ?){1,16}$"],
    "runaway": [r"^(\S+( |$)){1,60}$"],
    "segmenter cuts inside a clause": ["37"],
    "several sentences on one line": ["Abend", "bereit", "."],
}


@pytest.fixture(scope="module")
def t5():
    return load_translator("google-t5/t5-small", "en-de", precision="auto")


def lines_of(live, text):
    parser, stream, words = PARSERS[input_format("", text)]("input", "word"), live.stream(), []
    for given in (*parser.feed(text, 0), *parser.finish(0)):
        words += stream.take(given)
    words += stream.flush()
    return [live.join(word for word in words if word.line == line) for line in range(stream.line)]


@pytest.mark.parametrize("policy", ["wait-k:3", "auto"])
@pytest.mark.parametrize("kind", CASES)
def test_each_kind_comes_out_right(t5, kind, policy):
    lines = lines_of(LiveTranslator(t5, policy), CASES[kind])
    assert len(lines) == len(RIGHT[kind]), lines
    for line, pattern in zip(lines, RIGHT[kind], strict=True):
        assert re.search(pattern, line) and not re.search(r" [,.;:!?]", line), line
        assert kind == "loop" or not repeats(line), line


def line_of(t5, text, policy="batch", **options):
    (written,) = translate_lines(t5, load_policy(policy), [text.split()], **options)
    return " ".join(joined(written)[0])


def test_several_sentences_of_a_file_stay_on_their_line(t5):
    assert re.search("Abend.*bereit", line_of(t5, CASES["several sentences on one line"]))


@pytest.mark.parametrize(
    ("spoken", "written"),
    [
        ("we hired thirty seven people", "We hired 37 people"),
        ("it began in nineteen ninety nine", "It began in 1999"),
        ("it cost three point five million dollars", "It cost 3.5 million dollars"),
        ("one hundred and five came and one left", "105 came and one left"),
        ("WE MEET IN LONDON ON MONDAY.", "We meet in London on Monday."),
        ("but the water is not safe.", "But the water is not safe."),
        ('We met. "so we did not stay."', 'We met. "So we did not stay."'),
        ("Um, the bus is uh late.", "The bus is late."),
        ("The \x1b[31mbus\x07 is late.", "The bus is late."),
    ],
)
def test_a_spoken_form_translates_as_its_written_one(t5, spoken, written):
    assert line_of(t5, spoken) == line_of(t5, written)


@pytest.mark.parametrize(
    ("language", "before", "after", "letter"),
    [
        ("de", "gr", "n", "ü"),
        ("zh", "我", "们", None),
        ("ja", "で", "す", None),
        ("ko", "한", "국", None),
    ],
)
def test_a_gap_is_mended_only_in_an_alphabet(language, before, after, letter):
    assert missing_letter(before, after, accented_letters(language), language) == letter


def test_a_first_word_gets_no_capital_that_would_change_it(t5):
    for word in ("iPhone", "ökonomisch", "3rd", "გამარჯობა", "ßx"):
        assert as_first_word(word, "en", t5.alphabet.lacks) == word
    assert as_first_word("iyi", "tr", lambda _: False) == "İyi"


@pytest.mark.parametrize("policy", ["auto:4", "auto:6", "wait-k:3"])
def test_a_sentence_that_starts_in_lower_case_keeps_its_meaning(t5, policy):
    assert re.search("(?i)willkommen.*Museum", line_of(t5, "and welcome to the museum.", policy))
    assert re.search("(?i)wir.*niemand", line_of(t5, "so we did not lay anybody off.", policy))


def test_a_cpu_without_vnni_says_the_same(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: False)
    older = load_translator("google-t5/t5-small", "en-de", precision="auto")
    assert "willkommen" in line_of(older, "And welcome to the museum.", "auto:6").lower()


def test_symbols_and_addresses_pass_through(t5):
    found = line_of(
        t5, "Great talk 🎉 and thanks to 北京 University, see a_b~c@uni.edu.", "wait-k:3"
    )
    assert all(found.count(part) == 1 for part in ("🎉", "北京", "a_b~c@uni.edu"))


def test_what_cannot_be_kept_is_reported(t5, caplog):
    restorer = Restorer(Preparation(t5.info, t5.alphabet))
    words = ["\ufffdlpreis", "gro\ufffde", "Xq\ufffdz"]
    found = restorer.take(Chunk(closed_at=2), words, [2, 2, 2], done=True)
    assert [word.text for word in found] == ["Ölpreis", "große", "Xq\ufffdz"]
    assert "cannot write a character of 'große Xq\ufffdz'" in caplog.text


@pytest.mark.parametrize(("source", "mark"), [('"culture"', '"'), ("culture", "\ufffd")])
def test_an_unknown_quotation_mark_is_not_taken_for_a_letter(t5, source, mark):
    words = ["#Tradition#,", "#lang#", "#Land", "#exotisch#.", "#l", "gro#"]
    found = Restorer(Preparation(t5.info, t5.alphabet)).take(
        Chunk(0, [source], [1], closed_at=1),
        [w.replace("#", "\ufffd") for w in words],
        [1] * 6,
        True,
    )
    expected = "#Tradition#, #lang# #Land #exotisch#. Öl groß".replace("#", mark)
    assert " ".join(word.text for word in found) == expected


def test_an_unknown_token_does_not_lead_into_noise(t5):
    source = "So here the sentences are still coming from a, relevant data sets but it's new."
    found = line_of(t5, source, "wait-k:1")
    assert "Daten" in found and "\ufffd" not in found and not repeats(found), found


@pytest.mark.slow
def test_a_late_mark_joins_its_word_alike_in_text_json_captions_and_logs(cli, tmp_path):
    (tmp_path / "source").write_text("I think that she knows that we are late.")
    options = ["--model", "google-t5/t5-small", "--pair", "en-de", "--policy", "wait-k:1+closed"]
    text, records, captions = (
        cli("translate", "--stream", *options, "--format", kind, tmp_path / "source").out
        for kind in ("text", "jsonl", "srt")
    )
    records = list(map(json.loads, records.splitlines()))
    assert any(record.get("joins") for record in records) and " ," not in text
    assert "".join(" " * ("joins" not in r) + r["word"] for r in records).strip() == text.strip()
    assert " ".join(captions.splitlines()[2:]).strip() == text.strip()
    assert cli("evaluate", *options, "--source", tmp_path / "source", "--out", tmp_path / "e").ok
    logged = json.loads(next(tmp_path.glob("e/logs/*/instances.log")).read_text())
    assert logged["prediction"] == text.strip()
    assert logged["delays"] == [record["read"] for record in records if "joins" not in record]


GLOSSARY = {"Cloud Harbor": "Cloud Harbor", "scheduler": "Planer", "Apple": "Apple Inc"}


@pytest.mark.parametrize("policy", ["wait-k:1", "auto", "batch"])
def test_terms_come_out_right_though_their_words_arrive_one_by_one(t5, policy):
    live = LiveTranslator(t5, policy, glossary=GLOSSARY)
    stream, source = live.stream(), "Our scheduler runs in Cloud Harbor, and I ate an apple."
    found = live.join(new for word in source.split() for new in stream.push(word))
    assert "Planer" in found and "Cloud Harbor" in found and "Inc" not in found
    assert "ZX" not in found


def test_a_glossary_file_is_read_by_its_header_and_refused_if_it_disagrees(cli, tmp_path):
    terms = tmp_path / "terms.csv"
    options = ["translate", "--model", "google-t5/t5-small", "--pair", "en-de", "--glossary", terms]
    terms.write_bytes(
        "French;German;English\r\nx;Planer;scheduler\r\ny;;bus\r\n".encode("utf-8-sig")
    )
    assert "Planer" in cli(*options, stdin=b"The scheduler is late.").out
    terms.write_text("en,de\nbus,Bus\nbus,Omnibus\n")
    assert "line 3: 'bus' is both 'Bus' and 'Omnibus'" in cli(*options).error


@pytest.mark.parametrize("policy", ["wait-k:3", "batch"])
def test_a_loop_inside_a_compound_is_cut_and_the_sentence_goes_on(t5, policy):
    found = line_of(t5, '"They had a six-point lead and now it\'s four," said the coach.', policy)
    assert not repeats(found) and "sechs" in found.lower() and "vier" in found


def test_a_speaker_may_repeat_inside_a_word():
    assert before_inner_loop("Start-Alt-Alt-Alt-Al", ["cold", "start"]) == "Start-Alt"
    assert before_inner_loop("Sadadadada", ["said"]) == "Sad"
    assert before_inner_loop("10000000000", []) is before_inner_loop("erschienenen", []) is None
    assert before_inner_loop("ha-ha-ha", ["ha-ha-ha"]) is before_inner_loop("Win-Win", []) is None


@pytest.mark.parametrize(
    ("said", "given"),
    [
        ("She works for the Children's Fund.", "She works for the ZX1."),
        ("She works for the Children’s Fund.", "She works for the ZX1."),
        ("The client—a bank—paid late.", "The ZX1—a bank—paid late."),
        ("It is a client/server plan.", "It is a ZX1/ZX2 plan."),
        ("Ask the client’s wife on Main‑Street.", "Ask the ZX1’s wife on ZX2."),
        ("Press <Enter>, or <Page Down> for {count}.", "Press ZX1, or ZX2 ZX3 for ZX4."),
        ("The main street is narrow, so we can't pass.", None),
        ("Clientele is no term.", None),
    ],
)
def test_terms_and_bracketed_words_are_found_whatever_stands_beside_them(t5, said, given):
    terms = ["Children’s Fund", "client", "server", "Main Street", "can"]
    glossary = Glossary.of(dict.fromkeys(terms, "X"), ["en"], "word")
    (chunk,) = chunks_of(Preparation(t5.info, Alphabet(), glossary=glossary), said.split())
    assert " ".join(chunk.words) == (given or said)


def test_an_emoji_keeps_its_joiner(t5):
    live = LiveTranslator(t5, "batch")
    assert "👩‍🔬" in live.join(live.stream().push("She is a scientist 👩‍🔬 now.", end=True))
