"""What a talk is about: a few lines with its title, its speakers and its terms."""

from collections.abc import Iterable
from pathlib import Path

from simultrans.data.text import read_lines
from simultrans.errors import UserError
from simultrans.live.text.glossary import Glossary
from simultrans.printing import printable

MAX_CONTEXT_CHARACTERS = 4000


def read_context(path: Path | None, encoding: str = "utf-8") -> str:
    text = "\n".join(filter(None, map(printable, read_lines(path, encoding)))) if path else ""
    if len(text) > MAX_CONTEXT_CHARACTERS:
        raise UserError(
            f"{path} has {len(text):,} characters, and a context may have "
            f"{MAX_CONTEXT_CHARACTERS:,}. Keep the title, the speakers and the hardest terms."
        )
    return text


def recogniser_prompt(context: str, glossaries: Iterable[Glossary]) -> str:
    """The context and then the source terms, as sentences: Whisper copies its prompt's style."""
    terms = dict.fromkeys(term for glossary in glossaries for term, _ in glossary.pairs)
    lines = filter(None, [*context.splitlines(), ", ".join(terms)])
    sentences = (f"{line}." if line[-1].isalnum() else line for line in lines)
    return " ".join(sentences)
