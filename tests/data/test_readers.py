"""Files as people really save them give the clean file's result."""

import bz2
import csv
import gzip
import io
import json
import lzma
import unicodedata

import pyarrow
import pyarrow.parquet
import pytest

from simultrans.data.readers import ReadOptions, read_rows
from simultrans.data.text import MAX_LINE_CHARACTERS, read_lines
from simultrans.errors import UserError

PAIRS = [
    ("A café, by the sea.", "Ein Café am Meer."),
    ('"Stop," she said.', '"Halt", sagte sie.'),
    ('He is 6" taller; really.', "Er ist größer; wirklich."),
    ("A </s> and an <unk>.", "Ein </s> und ein <unk>."),
]
LANGUAGES = ("en", "de")


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def layouts(pairs, header):
    """Each format's files, by name."""
    rows = [("English", "German")] * header + pairs
    return {
        "aligned": {
            f"a.{x}": "".join(row[i] + "\n" for row in rows) for i, x in enumerate(LANGUAGES)
        },
        "tsv": {"a.tsv": "".join("\t".join(row) + "\n" for row in rows)},
        "spreadsheet-tsv": {"a.tsv": table(rows, delimiter="\t")},
        "quoted-tsv": {"a.tsv": table(rows, delimiter="\t", quoting=csv.QUOTE_ALL)},
        "csv": {"a.csv": table(rows)},
        "commas-named-tsv": {"a.tsv": table(rows)},
        "semicolons": {"a.csv": table(rows, delimiter=";")},
        "jsonl": {
            "a.jsonl": "".join(
                json.dumps({"id": 1, "de": de, "en": en}, ensure_ascii=False) + "\n"
                for en, de in pairs
            )
        },
    }


SAVED_AS = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip-utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zstd": lambda text: pyarrow.compress(text.encode(), "zstd", asbytes=True),
    "no-final-newline": lambda text: text[:-1].encode(),
    "blank-lines": lambda text: text.replace("\n", "\n\n").encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
}


def read(tmp_path, files, save=str.encode, **options):
    for name, text in files.items():
        (tmp_path / name).write_bytes(save(text))
    rows = read_rows([tmp_path / name for name in files], LANGUAGES, ReadOptions(**options))
    return [row.texts for row in rows if any(row.texts)]


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("layout", layouts(PAIRS, False))
def test_every_way_of_saving(tmp_path, layout, header):
    for name, save in SAVED_AS.items():
        assert read(tmp_path, layouts(PAIRS, header)[layout], save) == PAIRS, name


@pytest.mark.parametrize("space", ["\u00a0", "  ", "\t", "\u2028", "\x85", "\x0c"])
@pytest.mark.parametrize("layout", layouts(PAIRS, False))
def test_odd_spaces_never_shift_a_pair(tmp_path, layout, space):
    pairs = [PAIRS[0], (PAIRS[1][0], PAIRS[1][1].replace(" ", space, 1)), *PAIRS[2:]]
    files = layouts(pairs, False)[layout]
    if (layout, space) == ("commas-named-tsv", "\t"):
        with pytest.raises(UserError, match=r"a\.tsv"):
            read(tmp_path, files)
    elif (layout, space) == ("tsv", "\t"):  # Nothing says which side the extra cell belongs to.
        with pytest.raises(UserError, match=r"a\.tsv, line 2: 3 cells"):
            read(tmp_path, files)
        assert read(tmp_path, files, skip_bad_rows=True) == [PAIRS[0], *PAIRS[2:]]
    else:
        assert read(tmp_path, files) == PAIRS


def test_a_stray_carriage_return_is_a_space(tmp_path):
    assert read(tmp_path, {"a.en": "a\rb\nc\n", "a.de": "x\ny\n\n\n"}) == [("a b", "x"), ("c", "y")]


@pytest.mark.parametrize(
    "header",
    [
        "German (DE),English (EN)",
        "de-de,en-us",
        "deu_Latn,eng_Latn",
        "Deutsch,Englisch",
        "Target [de],Source [en]",
    ],
)
def test_a_header_says_which_side_is_which_however_it_names_them(tmp_path, header):
    assert read(tmp_path, {"a.csv": f"{header}\nJa,Yes\n"}) == [("Yes", "Ja")]


def test_a_sentence_that_starts_with_a_language_is_no_header(tmp_path):
    first = ("English is fun", "Deutsch macht Spaß")
    assert read(tmp_path, {"a.csv": table([first, *PAIRS])}) == [first, *PAIRS]


def test_a_plain_file_named_as_a_compressed_one_is_read(tmp_path):
    assert read(tmp_path, {"a.csv.gz": table(PAIRS)}) == PAIRS


def test_columns_are_found_by_name_or_as_told(tmp_path):
    rows = [("id", "de-DE", "en_US"), *((i, de, en) for i, (en, de) in enumerate(PAIRS))]
    assert read(tmp_path, {"a.csv": "My corpus\n" + table(rows)}) == PAIRS
    assert read(tmp_path, {"a.csv": table(rows[1:])}, columns=(3, 2)) == PAIRS
    assert (
        read(tmp_path, {"a.csv": table([("n", "B", "A"), *rows[1:]])}, columns=("A", "B")) == PAIRS
    )


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("name", ["a.parquet", "a.parquet.gz"])
def test_parquet(tmp_path, name, nested):
    records = [{"en": en.replace(" ", "\u00a0"), "de": de} for en, de in PAIRS]
    records = [{"translation": record} for record in records] if nested else records
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), content)
    save = gzip.compress if name.endswith("gz") else bytes
    assert read(tmp_path, {name: content.getvalue()}, save) == PAIRS


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.en": b"a\nb\nc\n", "a.de": b"a\nb\n"}, r"a\.en has 3 lines but .*a\.de has 2.*line 3"),
        ({"a.en": b"a\nb\n", "a.de": "a\nä\n".encode("cp1252")}, r"a\.de, line 2: .*encoding"),
        ({"a.tsv": "a\tb\n".encode("utf-16-le")}, r"a\.tsv, line 1: .*encoding"),
        ({"a.tsv": gzip.compress(b"a\tb\n" * 99)[:-12]}, "cut short"),
        ({"a.csv": b'a,b\n"c,d\ne,f\n'}, r"a\.csv, line 2: unbalanced quotes"),
        ({"a.csv": b"a,b\nc,d\ne,f,g\n"}, r"a\.csv, line 3: 3 cells"),
        ({"a.csv": b"1,a,b\n2,c,d\n"}, "cannot tell which columns"),
        ({"a.csv": b"en,fr\na,b\n"}, "cannot tell which columns"),
        ({"a.txt": b"only one language\n"}, "one file per language"),
        ({"a.jsonl": b'{"en": "a", "de": "b"}\n{"en": \n'}, r"a\.jsonl, line 2"),
        ({"a.jsonl": b'{"en": "a", "fr": "b"}\n'}, "do not name en and de"),
        ({"a.parquet": b"text"}, "not a Parquet file"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, files, bytes)


def test_a_named_encoding_is_used(tmp_path):
    files = layouts(PAIRS, True)["csv"]
    assert read(tmp_path, files, lambda text: text.encode("cp1252"), encoding="cp1252") == PAIRS


def test_the_line_limit(tmp_path):
    path = tmp_path / "a.en"
    path.write_bytes(b"x" * MAX_LINE_CHARACTERS + b"\r\n" + b"x" * (MAX_LINE_CHARACTERS + 1))
    lines = read_lines(path)
    assert len(next(lines)) == MAX_LINE_CHARACTERS
    with pytest.raises(UserError, match=r"a\.en, line 2: longer than the limit of 20,000"):
        next(lines)
