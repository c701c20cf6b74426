"""A model behind an OpenAI-compatible server, as a translator.

Its tokens are the server's, each with its text packed into a number. So a request still says all
that its answer depends on, and the server may be restarted between any two.
"""

import hashlib
import math
import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from difflib import SequenceMatcher
from functools import partial
from itertools import chain
from pathlib import PurePath

from cachetools import LRUCache

from simultrans.data import units
from simultrans.data.languages import parse_pair, stored_label
from simultrans.errors import UserError
from simultrans.nmt.chat import OPENING_CHARACTERS, ChatPrompt, checked_prompt
from simultrans.nmt.codec import SENTENCE_MARKS, Alphabet
from simultrans.nmt.interface import END, Answer, Candidate, Detail, Request, Scalars, ending_for
from simultrans.nmt.loops import closes_loop
from simultrans.nmt.model import CLOSED, UNTRAINED, ModelInfo
from simultrans.nmt.remote.endpoint import CONNECTIONS, Endpoint
from simultrans.nmt.remote.replies import Question, Replies, Token

_REMEMBERED = 8192  # Continuations.
_TOKENS_PER_WORD = 3
_LONGEST_WORD = 64  # In tokens.

Group = list[Token]  # Those of one candidate.


class _AnyText(Alphabet):
    knows_digits = expects_capitals = True


def _packed(group: Group) -> tuple[int, ...]:
    return tuple(int.from_bytes(b"\1" + token.text.encode()) for token in group)


def _unpacked(tokens: Sequence[int]) -> list[str]:
    return [token.to_bytes((token.bit_length() + 7) // 8)[1:].decode() for token in tokens]


def _text(tokens: Sequence[Token]) -> str:
    return "".join(token.text for token in tokens)


class ServedTranslator:
    precision = "the server's"
    pretrained = True
    alphabet = _AnyText()

    def __init__(self, address: str, pair: str | None, prompt: str | None) -> None:
        if pair is None:
            raise UserError("A model server needs --pair, as in --pair en-de.")
        languages = parse_pair(pair)
        prompt = checked_prompt(prompt)
        self.endpoint = Endpoint(address)
        name = self.endpoint.model
        name = PurePath(name).name if name.endswith(".gguf") or name.startswith("/") else name
        self._replies = replies = Replies(self.endpoint, ChatPrompt.choose(name, languages, prompt))
        pair = "-".join(stored_label(language, regional=True) for language in languages)
        source_unit, target_unit = map(units.unit_of, languages)
        lacks = ["attention", "vectors"]
        if not replies.has_probabilities:
            lacks.append("probabilities")
        if not replies.continues:
            lacks.append("continuation")
        fingerprint = hashlib.sha256(repr((name, pair, prompt)).encode()).hexdigest()
        self.info = ModelInfo(
            name,
            pair,
            fingerprint,
            source_unit,
            target_unit,
            0,
            0,
            prompt,
            takes_background=replies.prompt.takes_background,
            lacks=tuple(lacks),
            ending=UNTRAINED if replies.prompt.style == "general" else CLOSED,
        )
        self._known: LRUCache[tuple[object, str], list[Token]] = LRUCache(_REMEMBERED)
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(CONNECTIONS, "asking")

    def __deepcopy__(self, memo: object) -> "ServedTranslator":
        return self

    def fresh(self) -> "ServedTranslator":
        """With empty caches, but for the server's own."""
        self._known.clear()
        return self

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        """Side by side, but those of one source in turn, as each may know the next one's words."""
        by_source: dict[object, list[int]] = {}
        for i, request in enumerate(requests):
            if request.detail == Detail.VECTORS:
                raise UserError("A model server shows no states. Use features=live or scalars.")
            if request.detail and "probabilities" in self.info.lacks and request.source[-1] != END:
                raise UserError(
                    "This model server gives no log-probabilities, which this policy needs. Use "
                    "local-agreement:2, wait-k:3 or hold:2."
                )
            by_source.setdefault(self._question(request), []).append(i)

        def in_turn(indices: list[int]) -> list[tuple[int, Answer]]:
            return [(i, self._answer(requests[i])) for i in indices]

        run = self._pool.map if len(by_source) > 1 else map
        answers = dict(chain.from_iterable(run(in_turn, by_source.values())))
        return [answers[i] for i in range(len(requests))]

    def _answer(self, request: Request) -> Answer:
        source = self._source(request)
        ended = request.source[-1] == END
        written = "".join(_unpacked(request.target))
        groups, after = self._words(request, written, 1 if request.proposal else request.limit)
        if request.proposal:
            return Answer([], support=_support(_unpacked(request.proposal), groups, after))
        words: list[Candidate] = []
        said = request.said
        described = None
        for number, group in enumerate(groups[: request.limit], 1):
            following = groups[number][0] if number < len(groups) else after
            # A full stop before the end would close the translation while the source runs on.
            open_ = not ended and (request.unsure_end or source[-1] not in SENTENCE_MARKS)
            if open_ and not following.text and group[-1].text.strip() in SENTENCE_MARKS:
                group, following = group[:-1], group[-1]
            text = " ".join(units.split_rest(_text(group), self.info.target_unit))
            text = text if written else units.without_space(text)
            probability = math.prod(token.probability for token in group)
            if not text or (words and probability < request.floor):
                break
            if said is not None and closes_loop(said := (*said, *text.split()), request.source):
                break
            words.append(Candidate(text, _packed(group), probability))
            written = written + _text(group)
            described = described or (group[0], following)
        if not (words or ended):  # A server cannot be made to write on, so the policy must wait.
            first = groups[0][0] if groups else after
            words = [Candidate("…", _packed([Token("…")]), 0.0, loops=True)]
            described = Token("", 0.0, first.top_tokens or {"": 1.0}), first
        if not (request.detail and described):
            return Answer(words)
        return Answer(words, _scalars(words[0].probability, *described))

    def _source(self, request: Request) -> str:
        return units.join(filter(None, request.source), self.info.source_unit)

    def _is_open(self, request: Request) -> bool:
        """Whether the model is told that the text may be unfinished."""
        return ending_for(request, self.info.ending) != CLOSED and self.info.ending != CLOSED

    def _question(self, request: Request) -> object:
        return tuple(filter(None, request.source)), request.background, self._is_open(request)

    def _words(self, request: Request, written: str, count: int) -> tuple[list[Group], Token]:
        """At least `count` whole words after those written, unless the reply ends first, and the
        token after the last of them."""
        if not self._replies.continues:
            return self._in_whole_reply(request, written)
        question = self._question(request)
        most = _TOKENS_PER_WORD * count + 1
        with self._lock:
            tokens = self._known.get((question, written), [])
        groups, rest = self._grouped(tokens)
        while len(groups) < count and (not rest or rest[-1].text):
            whole = list(chain(*groups))
            before = len(groups)
            tokens = whole + self._more(request, written + _text(whole), most)
            groups, rest = self._grouped(tokens)
            # Its tokens may spell nothing, so it is those asked for that are counted.
            endless = len(groups) <= before and most >= _LONGEST_WORD
            most *= 1 + (len(groups) <= before)
            if (endless or len(tokens) == len(whole)) and (not rest or rest[-1].text):
                groups, rest = self._grouped(tokens := [*tokens, Token("")])
        with self._lock:
            for group in (*groups, []):
                self._known[question, written] = tokens
                written = written + _text(group)
                tokens = tokens[len(group) :]
        return groups, rest[0]

    def _more(self, request: Request, written: str, most: int) -> list[Token]:
        """The tokens after whole words, up to the end of the line."""
        replies = self._replies
        source = self._source(request)
        ask = partial(replies.tokens, Question(source, request.background, self._is_open(request)))
        label = replies.prompt.label if replies.continues else ""
        start = (f"{label} {written.lstrip()}" if label else written).strip()
        tokens = ask(start, most if start else max(most, OPENING_CHARACTERS // 3))
        if not written:
            characters, heading = replies.prompt.opening(_text(tokens), source)
            gap = units.gap(self.info.target_unit)
            kept = [Token(heading + gap)] if heading else []
            tokens = kept + _without(tokens, characters)
        elif self.info.target_unit == "word" and tokens and tokens[0].text[:1].isalnum():
            # It would lengthen a word that is out. The likeliest new word is taken instead.
            opening = {t: p for t, p in tokens[0].top_tokens.items() if t[:1] == " " and t.strip()}
            text = max(opening, key=opening.__getitem__, default=f" {tokens[0].text}")
            rest = ask(start + text, most) if opening else tokens[1:]
            tokens = [
                Token(text, opening.get(text, tokens[0].probability), tokens[0].top_tokens),
                *rest,
            ]
        if not source.endswith((":", "：")):
            tokens = _past_colons(tokens, written)
        return _first_line(tokens, bool(written))

    def _grouped(self, tokens: Sequence[Token]) -> tuple[list[Group], Group]:
        """The whole words, and what is left: the start of another, or the end."""
        groups: list[Group] = []
        for token in tokens:
            opens = not token.text[:1].strip() or (
                self.info.target_unit == "char" and token.text not in SENTENCE_MARKS
            )
            if not groups or not token.text or (opens and _text(groups[-1]).strip()):
                groups.append([])
            groups[-1].append(token)
        return groups[:-1], groups[-1] if groups else []

    def _in_whole_reply(self, request: Request, written: str) -> tuple[list[Group], Token]:
        """For a server that always starts afresh: the words after the place that is reached."""
        key = (self._question(request), "")
        unit = self.info.target_unit
        with self._lock:
            tokens = self._known.get(key)
        if tokens is None:
            most = 2 * _TOKENS_PER_WORD * len(request.source) + OPENING_CHARACTERS // 3
            tokens = _first_line([*self._more(request, "", most), Token("")], False)
            with self._lock:
                self._known[key] = tokens
        groups, (end,) = self._grouped(tokens)
        owners = [i for i, group in enumerate(groups) for _ in units.split(_text(group), unit)]
        done, whole = (
            [word.strip(",.;:").lower() for word in units.split(text, unit)]
            for text in (written, _text(tokens))
        )
        blocks = SequenceMatcher(None, done, whole[: len(done) + 3], False).get_matching_blocks()
        a, b, size = blocks[-2] if len(blocks) > 1 else (0, 0, 0)
        place = b + size + len(done) - (a + size)
        rest = groups[owners[place] :] if place < len(owners) else []
        return rest, end


def _without(tokens: list[Token], characters: int) -> list[Token]:
    while characters > 0 and tokens[0].text:
        first = tokens[0]
        rest = tokens[0].text[characters:]
        tokens = [first._replace(text=rest), *tokens[1:]] if rest else tokens[1:]
        characters -= len(first.text)
        if not tokens:
            break
    return tokens


def _past_colons(tokens: list[Token], written: str) -> list[Token]:
    """A line that ends in a colon is not the whole translation, so the next line joins it."""
    joined = []
    for token in tokens:
        line, broken, _ = token.text.partition("\n")
        if broken and (written + line).rstrip().endswith((":", "：")):
            token = token._replace(text=re.sub(r"\s*\n\s*", " ", token.text))
        joined.append(token)
        written += token.text
    return joined


def _first_line(tokens: list[Token], begun: bool) -> list[Token]:
    line: list[Token] = []
    for token in tokens:
        blank = not begun and token.text.isspace()  # Empty lines may precede it.
        text = " " if blank else token.text
        if not token.text or "\n" in text:
            last = text.partition("\n")[0].rstrip()
            return [*line, *([token._replace(text=last)] if last else []), token._replace(text="")]
        line.append(token._replace(text=text))
        begun = begun or bool(text.strip())
    return line


def _support(proposal: list[str], groups: list[Group], after: Token) -> float:
    """A server scores only what it would write, so tokens past the first other one go unjudged."""
    own = [*(groups[0] if groups else ()), after]
    for text, token in zip(proposal, own, strict=False):
        if text.strip() != token.text.strip():
            return min(token.top_tokens.get(text, 0.0) / max(token.probability, 1e-9), 1.0)
    return float(not _text(own[len(proposal) : -1]).strip(",.;:!?"))


def _end_probability(token: Token) -> float:
    return sum(chance for text, chance in token.top_tokens.items() if not text or "\n" in text)


def _scalars(probability: float, first: Token, after: Token) -> Scalars:
    """What is beyond the likeliest few tokens is taken to be spread as thinly as the last."""
    chances = sorted(first.top_tokens.values(), reverse=True) or [1.0]
    rest = max(1 - sum(chances), 0)
    thinnest = max(chances[-1] / 4, 1e-9)
    entropy = -sum(p * math.log(p) for p in chances if p) - rest * math.log(thinnest)
    second = max((p for text, p in first.top_tokens.items() if text != first.text), default=0.0)
    openers = (
        p for text, p in after.top_tokens.items() if text[:1] == " " or text in (",", ";", ":")
    )
    following = (
        max(openers, default=0.0) if after.text[:1] in ("", *SENTENCE_MARKS) else after.probability
    )
    return Scalars(
        *(probability, first.probability, max(first.probability - second, 0), entropy),
        *(_end_probability(first), 0.0, 0.0, 0.0, 0.0, following, _end_probability(after), 0.0),
    )
