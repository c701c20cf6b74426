"""The codec of any transformers tokeniser."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import jinja2
import transformers

from simultrans.data import units
from simultrans.errors import UserError
from simultrans.nmt.chat import TEXT, Background
from simultrans.nmt.codec import END, PROMPT, SENTENCE_MARKS, Alphabet, Codec, SourceTokens
from simultrans.nmt.model import CLOSED, UNTRAINED
from simultrans.nmt.pretrained.families import Direction

_INCOMPLETE = "\ufffd"  # What the first bytes of a character decode to.
_THINKING = ("<think>", "<|channel>", "[THINK]")


class TokenizerAlphabet(Alphabet):
    knows_digits = expects_capitals = True

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._lacking: dict[str, bool] = {}

    def lacks(self, char: str) -> bool:
        if char not in self._lacking:
            tokens = self._tokenizer.encode(f"a{char}", add_special_tokens=False)
            # transformers gives MADLAD's end token for what its vocabulary lacks.
            unknown = {self._tokenizer.unk_token_id, self._tokenizer.eos_token_id}
            self._lacking[char] = not unknown.isdisjoint(tokens)
        return self._lacking[char]

    def count_tokens(self, word: str) -> int:
        return len(self._tokenizer.encode(f"a {word}", add_special_tokens=False))


class PretrainedCodec(Codec):
    """A prefix is tokenised as one text with its prompt, just as `generate` would be given it."""

    def __init__(
        self, tokenizer: Any, network: Any, direction: Direction, pair: tuple[str, str]
    ) -> None:
        self._tokenizer = tokenizer
        generation = network.generation_config
        causal = not network.config.is_encoder_decoder
        self.source_unit, self.target_unit = map(units.unit_of, pair)

        self.chat = direction.chat
        self._adds_specials = direction.chat is None
        self.alphabet = TokenizerAlphabet(tokenizer)
        self._one_line = causal
        self._closing = self._closing_specials()
        self._tokens_up_to = lru_cache(1 << 14)(self._count_tokens)

        specials = {*tokenizer.all_special_ids, *getattr(tokenizer, "id_to_lang_token", ())}
        specials |= {i for i, token in tokenizer.added_tokens_decoder.items() if token.special}
        names = filter(None, tokenizer.convert_ids_to_tokens(sorted(specials)))
        self._special_text = re.compile("|".join([r"^>>", *map(re.escape, names)]))

        self._prompt_for = lru_cache(256)(self._render)
        self._template = self._render(None) if self.chat else direction.template
        ends = _listed(generation.eos_token_id) or _listed(tokenizer.eos_token_id)
        if self.chat:
            ends = list(dict.fromkeys(ends + _listed(tokenizer.eos_token_id) + self._turn_end()))
        self.start = direction.start or _configured_start(network)
        banned = [ids[0] for ids in generation.bad_words_ids or () if len(ids) == 1]
        if self.chat:  # Its reasoning would be no caption, and would take long.
            banned += [i for i, t in tokenizer.added_tokens_decoder.items() if str(t) in _THINKING]
        self.unwritable = [
            t for t in (*banned, *(generation.suppress_tokens or ())) if t not in ends
        ]
        self.processors = _processors(generation)

        # A Marian model may have a vocabulary of its own for the target.
        size = len(getattr(tokenizer, "decoder", None) or ()) if tokenizer.is_fast is False else 0
        size = max(size or len(tokenizer), max(specials, default=0) + 1)
        self._names = tokenizer.convert_ids_to_tokens(list(range(size)))
        self._silent = specials | {i for i, name in enumerate(self._names) if not name}
        if (unknown := tokenizer.unk_token_id) is not None and unknown not in ends and not causal:
            self._names[unknown] = _INCOMPLETE  # It stands for a character, which must not vanish.
            self._silent.discard(unknown)
        self._anchor = tokenizer.tokenize("a")[-1]
        alone, doubled = (tokenizer.convert_tokens_to_string([self._anchor] * n) for n in (1, 2))
        self._margins = len(alone), len(alone) - len(doubled)
        pieces = [self._text((token,)) for token in range(size)]
        if not ends or not any(piece.startswith(" ") for piece in pieces):
            lack = "does not mark where words start" if ends else "has no end token"
            raise UserError(f"The tokeniser of this model {lack}. Give another model.")
        super().__init__(pieces, ends, self._one_line)

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=self._adds_specials, verbose=False)

    def _closing_specials(self) -> int:
        """How many tokens the tokeniser adds after any text."""
        (last, *_) = self._tokenizer.encode("a", add_special_tokens=False)[::-1]
        whole = self._encode("a")
        return whole[::-1].index(last)

    def _as_text(self, words: Sequence[str]) -> str:
        return self._broken_up(units.join(words, self.source_unit))

    def _broken_up(self, text: str) -> str:
        """A speaker's "</s>" is text, so it is broken up before the tokeniser can obey it."""
        return self._special_text.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)

    def _render(self, background: Background | None, unfinished: bool = False) -> str:
        """The chat's whole prompt, with the place of the source marked."""
        assert self.chat is not None
        messages = self.chat.messages(TEXT, background, self._broken_up, unfinished)
        try:
            text = self._tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        except jinja2.TemplateError as error:
            raise UserError(
                f"The chat template of this model refuses {'-'.join(self.chat.pair)} ({error}). "
                "Check that it has these languages."
            ) from None
        # A model that always reasons is made to have finished.
        return text + "\n</think>\n\n" * text.rstrip().endswith("<think>") + self.chat.label

    def _turn_end(self) -> list[int]:
        """The token that closes a reply in the chat template, which a config may leave out."""
        assert self.chat is not None
        messages = [*self.chat.messages("a"), {"role": "assistant", "content": TEXT}]
        try:
            after = self._tokenizer.apply_chat_template(messages, tokenize=False).rpartition(TEXT)[
                2
            ]
        except jinja2.TemplateError:
            return []
        first = self._tokenizer.encode(after.strip(), add_special_tokens=False)[:1]
        return [token for token in first if token in self._tokenizer.added_tokens_decoder]

    def prompted(
        self,
        words: tuple[str, ...],
        background: Background | None,
        ending: str,
        tokens: tuple[int, ...] = (),
    ) -> tuple[str, ...]:
        template = ""
        told = ending == UNTRAINED
        if self.chat and self.chat.takes_background and (background or told):
            template = self._prompt_for(background, told)
        if ending == CLOSED and not template:
            return words
        count = "" if ending == CLOSED else len(tokens)
        return f"{PROMPT}{count}{PROMPT}{template}", *words

    def _count_tokens(self, before: str, words: tuple[str, ...]) -> int:
        return len(self._encode((before + self._as_text(words)).rstrip(" "))) - self._closing

    def _encode_source(self, words: tuple[str, ...]) -> SourceTokens:
        if words[-1:] == (END,):
            return self.source(words[:-1])
        template = self._template
        count = ""  # Of the ending's tokens, if the source is open.
        if words and words[0].startswith(PROMPT):
            _, count, own = words[0].split(PROMPT, 2)
            template = own or template
            words = words[1:]
        before, _, after = template.rpartition(TEXT)
        ids = self._encode(before + self._as_text(words) + after)
        ends = [len(ids) - self._closing]
        for read in range(len(words), -1, -1):  # A later word can merge with the one before.
            known = read == len(words) and not after
            ends.append(
                ends[-1] if known else min(ends[-1], self._tokens_up_to(before, words[:read]))
            )
        if count:  # It takes the end token's place, unless the prompt goes on after the source.
            ids = [
                *ids[: ends[1]],
                *range(-1, -1 - int(count), -1),
                *(ids[ends[1] :] if after else ()),
            ]
        turns = [i for i, token in enumerate(ids[: ends[-1]], 1) if token in self.stops]
        return SourceTokens(tuple(ids), tuple(ends[:0:-1]), tuple(turns) if self.chat else ())

    def labels(self, translation: str) -> list[int]:
        # A plain language model goes on from its prompt, as any text would.
        goes_on = bool(self.chat.label) if self.chat else self._one_line
        gap = " " * (goes_on and not self._template[-1].isspace())
        text = self._broken_up(gap + translation)
        ids = self._tokenizer(text_target=text, add_special_tokens=False, verbose=False).input_ids
        return [*ids, self.end]

    def _text(self, tokens: Sequence[int]) -> str:
        """With the spaces at its ends, which a tokeniser keeps only beside other text."""
        names = [self._names[t] for t in tokens if t < len(self._names) and t not in self._silent]
        text = self._tokenizer.convert_tokens_to_string([self._anchor, *names, self._anchor])
        return text[self._margins[0] : self._margins[1]]

    def _spell(self, tokens: tuple[int, ...]) -> str:
        text = self._text(tokens)
        if self._one_line and "\n" in text:
            text = text.lstrip().partition("\n")[0]
        return " ".join(units.split_rest(text, self.target_unit))

    def _opens(self, piece: str) -> bool:
        if self.target_unit == "word":
            return super()._opens(piece)
        return bool(piece) and piece not in SENTENCE_MARKS

    def is_boundary(self, word: tuple[int, ...], following: int) -> bool:
        if self.target_unit == "word":
            return self.opens[following]
        return bool(self.pieces[following]) and not self.spell(word).endswith(_INCOMPLETE)


def _listed(tokens: int | list[int] | None) -> list[int]:
    return [tokens] if isinstance(tokens, int) else list(tokens or ())


def _configured_start(network: Any) -> tuple[int, ...]:
    if not network.config.is_encoder_decoder:
        return ()
    generation = network.generation_config
    first = _listed(generation.decoder_start_token_id) or _listed(generation.bos_token_id)
    if not first:
        raise UserError("This model names no decoder_start_token_id. Add it to its config.json.")
    return (*first, *_listed(getattr(generation, "forced_bos_token_id", None)))


def _processors(generation: Any) -> list[Any]:
    """The settings against repetition that `generate` follows even when it is greedy."""
    found = []
    if (generation.repetition_penalty or 1) != 1:
        penalty = float(generation.repetition_penalty)
        found.append(transformers.RepetitionPenaltyLogitsProcessor(penalty))
    if generation.no_repeat_ngram_size:
        found.append(transformers.NoRepeatNGramLogitsProcessor(generation.no_repeat_ngram_size))
    return found
