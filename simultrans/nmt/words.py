"""The word assembler: whole words from decoder steps. It knows no model family.

Its generators yield the prefix whose step they need, and are sent that step.
"""

from bisect import bisect
from collections.abc import Callable, Generator
from itertools import accumulate

from simultrans.data import units
from simultrans.nmt.chat import OPENING_CHARACTERS
from simultrans.nmt.codec import PROMPT, SENTENCE_MARKS, Codec
from simultrans.nmt.interface import END, Answer, Candidate, Detail, Request, Scalars
from simultrans.nmt.loops import before_inner_loop, closes_loop
from simultrans.nmt.stepper import Prefix, Step

_SPARE_TOKENS = 24  # A word may have this many more than the longest source word has letters.
_UNSPELLABLE = "UNK"
_RUNAWAY = 1.5  # A translation that has looped ends at this many words for each of its source's.
_NO_SUPPORT = 0.02
_REASONING_TOKENS = 1024


class WordAssembler:
    def __init__(
        self,
        codec: Codec,
        follows_path: bool,
        embed: Callable[[int], bytes],
        top_tokens: Callable[[Prefix], list[int]],
    ) -> None:
        self.codec = codec
        self._follows_path = follows_path
        self._embed = embed
        self._top_tokens = top_tokens

    def answer(self, request: Request) -> Generator[Prefix, Step, Answer]:
        codec = self.codec
        source = request.source
        ended = source[-1] == END
        written = codec.has_text(request.target)
        prefix: Prefix = (source, request.target, request.reads if self._follows_path else ())
        if request.proposal:
            return Answer([], support=(yield from self._support(prefix, request.proposal)))
        step = yield prefix
        skipped = tuple[int, ...]()
        heading = ""
        if codec.chat and not codec.chat.label and not written:
            prefix, step, heading = yield from self._past_opening(prefix, step)
            skipped = prefix[1][len(request.target) :]
        words: list[Candidate] = []
        described = None
        said = request.said
        looped = False
        while len(words) < request.limit and not self._ends(step.word_start, written):
            if 0 < request.pause <= len(words) and not looped:
                return Answer(words, more=True)
            first = step
            before = prefix
            word, prefix, step = yield from self._word(prefix, first, written, request.unsure_end)
            if skipped and not words:
                text = " ".join([*units.split(heading, codec.target_unit), *word.text.split()])
                word = word._replace(text=text, tokens=skipped + word.tokens)
            if said is not None and (kept := before_inner_loop(word.text, source)):
                word, prefix, step = yield from self._cut_short(before, word, kept)
            if said is not None and word.text and self._derails(word.text, said, source):
                looped = True
                other = yield from self._escape(before, first, said)
                if other is None and (ended or words):
                    break
                word, prefix, step = other or (word._replace(loops=True), prefix, step)
            if said is not None:
                said += tuple(word.text.split())
                if (
                    looped
                    and ended
                    and len(said)
                    > _RUNAWAY * len(source) * (2 if codec.target_unit == "char" else 1)
                ):
                    break
            if not word.text:
                if ended or words:
                    break
                word = word._replace(text=_UNSPELLABLE)
            if words and word.probability < request.floor:
                break
            words.append(word)
            written = True
            described = described or (first, step)
            # The model would end here, or is stuck inside one endless word.
            if step.best in codec.stops and step.best not in codec.last_pieces:
                break
            if word.tokens[-1] in codec.last_pieces:
                break
            if not (codec.is_boundary(word.tokens, step.best) if ended else codec.opens[step.best]):
                break
        if request.detail and described and not request.pause:
            return self._describe(words, request, *described)
        return Answer(words)

    def _past_opening(
        self, prefix: Prefix, step: Step
    ) -> Generator[Prefix, Step, tuple[Prefix, Step, str]]:
        """Where the translation's line starts in a reply that was not begun for the model, and
        what is kept from before it."""
        codec = self.codec
        (source, target, reads) = prefix
        assert codec.chat is not None
        steps = [step]
        tokens = list[int]()
        reply = ""
        while steps[-1].best not in codec.end_tokens and len(tokens) < _REASONING_TOKENS:
            thinking = reply.lstrip().startswith("<think>") and "</think>" not in reply
            if len(reply.rpartition("</think>")[2]) >= OPENING_CHARACTERS and not thinking:
                break
            tokens.append(steps[-1].best)
            reply += codec.pieces[tokens[-1]]
            steps.append((yield source, (*target, *tokens), reads))
        spoken = " ".join(word for word in source if PROMPT not in word)
        characters, heading = codec.chat.opening(reply, spoken)
        if not characters:
            return prefix, step, ""
        # A token that holds the translation's first letter is not skipped.
        count = sum(end <= characters for end in accumulate(len(codec.pieces[t]) for t in tokens))
        step = steps[count]
        if step.best not in codec.stops:
            step = step._replace(word_start=step.best, probability=step.best_probability)
        return (source, (*target, *tokens[:count]), reads), step, heading

    def _derails(self, text: str, said: tuple[str, ...], source: tuple[str, ...]) -> bool:
        """Whether it closes a loop, or is only the unknown token, after which noise follows."""
        unknown = self.codec.target_unit == "word" and not text.strip("\ufffd")
        return unknown or closes_loop((*said, *text.split()), source)

    def _cut_short(
        self, prefix: Prefix, word: Candidate, kept: str
    ) -> Generator[Prefix, Step, tuple[Candidate, Prefix, Step]]:
        """The word's first tokens, which spell `kept`, with a new word to follow them."""
        starts = (word.tokens[:count] for count in range(1, len(word.tokens) + 1))
        tokens = next(start for start in starts if len(self.codec.spell(start)) >= len(kept))
        source, target, reads = prefix
        prefix = source, target + tokens, reads + self._read(source) * len(tokens)
        step = yield prefix
        shorter = word._replace(text=self.codec.spell(tokens), tokens=tokens)
        return shorter, prefix, step._replace(best=step.word_start)

    def _escape(
        self, prefix: Prefix, step: Step, said: tuple[str, ...]
    ) -> Generator[Prefix, Step, tuple[Candidate, Prefix, Step] | None]:
        """The likeliest word that does not derail it. None if the model would rather end."""
        codec = self.codec
        source = prefix[0]
        top_tokens = [token for token in self._top_tokens(prefix) if token != step.word_start]
        for token in top_tokens:
            if token in codec.stops and source[-1] == END:
                return None
            if codec.opens[token] and token not in codec.stops:
                forced = step._replace(word_start=token, probability=step.probability - step.margin)
                found = yield from self._word(prefix, forced, True)
                if found[0].text and not self._derails(found[0].text, said, source):
                    return found
        return None

    def _support(self, prefix: Prefix, tokens: tuple[int, ...]) -> Generator[Prefix, Step, float]:
        (source, target, reads) = prefix
        support = 1.0
        for token in tokens:
            step = yield (source, target, reads)
            support *= (step.top_tokens or {}).get(token, 0.0)
            if support < _NO_SUPPORT:
                return support
            target = (*target, token)
            reads = reads + self._read(source)
        # The word must also be able to end there. A mark can still follow it.
        step = yield (source, target, reads)
        whole = self.codec.is_boundary(tokens, step.best)
        return support * (1.0 if whole else (step.top_tokens or {}).get(step.word_start, 0.0))

    def _read(self, source: tuple[str, ...]) -> tuple[int, ...]:
        """What one more token adds to a prefix's reads."""
        return (len(source),) if self._follows_path else ()

    def _ends(self, token: int, written: bool) -> bool:
        """Whether the token closes the translation and adds nothing. Blank lines may precede it."""
        codec = self.codec
        if token not in codec.stops or token in codec.last_pieces:
            return False
        return written or token in codec.end_tokens

    def _word(
        self, prefix: Prefix, step: Step, written: bool, unsure_end: bool = False
    ) -> Generator[Prefix, Step, tuple[Candidate, Prefix, Step]]:
        """Decode up to the next word boundary. Also returns the prefix and the step there."""
        codec = self.codec
        (source, target, reads) = prefix
        ended = source[-1] == END
        read = self._read(source)
        tokens: tuple[int, ...] = ()
        token = step.word_start
        probability = step.probability
        while True:
            tokens += (token,)
            target = (*target, token)
            reads = reads + read
            step = yield (source, target, reads)
            if token in codec.last_pieces:
                break
            token = step.best
            if len(tokens) > _SPARE_TOKENS and len(tokens) > _SPARE_TOKENS + max(map(len, source)):
                break
            stops = token in codec.stops and not (ended and token in codec.last_pieces)
            if stops or codec.is_boundary(tokens, token):
                # Some tokens spell nothing, such as a bare space or an unknown character.
                if codec.spell(tokens) or self._ends(step.word_start, written):
                    break
                token = step.word_start
            probability *= step.best_probability

        # A full stop before the end token would close the translation while the source runs on.
        premature = (
            token in codec.stops
            and not ended
            and codec.pieces[tokens[-1]] in SENTENCE_MARKS
            and (unsure_end or source[-1][-1] not in SENTENCE_MARKS)
        )
        if premature and codec.spell(tokens[:-1]):
            tokens = tokens[:-1]
        text = codec.spell(tokens) if written else units.without_space(codec.spell(tokens))
        return Candidate(text, tokens, probability), (source, target, reads), step

    def _describe(
        self, words: list[Candidate], request: Request, first: Step, after: Step
    ) -> Answer:
        scalars = Scalars(
            words[0].probability,
            *first[3:11],
            after.probability,
            after.end_probability,
            after.last_word_attention,
        )
        if request.detail == Detail.SCALARS:
            return Answer(words, scalars)
        if request.detail == Detail.ALIGNMENT:
            ends = self.codec.source(request.source).ends
            backs = (len(ends) - 1 - bisect(ends, token) for token in first.focus or ())
            return Answer(words, scalars, alignment=tuple(max(back, 0) for back in backs))
        opens = self.codec.opens
        start = self.codec.start
        word_starts = (token for token in reversed(request.target) if opens[token])
        last = next(word_starts, start[-1] if start else self.codec.end)
        vectors = (first.contexts or b"") + self._embed(last) + self._embed(words[0].tokens[0])
        return Answer(words, scalars, vectors)
