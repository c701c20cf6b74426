"""A model server's replies as tokens, whichever way that server takes a reply's start."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from simultrans.nmt.chat import GEMMA_TURN, TEXT, Background, ChatPrompt
from simultrans.nmt.remote.endpoint import Endpoint, Refused

_TOP_TOKENS = 5
_REASONING_TOKENS = 4096
_ODD_START = "Zebra 7"
_SAME_CHANCE = 0.15  # By so much a server's probability of one token may vary between requests.
_KEPT_PROMPTS = 256
# Each is sent if the server takes it.
_OPTIONAL: tuple[dict[str, Any], ...] = (
    {"temperature": 0},
    {"logprobs": True, "top_logprobs": _TOP_TOKENS},
    {"chat_template_kwargs": {"enable_thinking": False}},
    {"reasoning_effort": "none"},  # Ollama's way.
)
_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}  # vLLM's way.
_CONTROL = re.compile(r"<[^\s<>]{1,40}>|\[/?[A-Z_]{3,20}\]")


class Question(NamedTuple):
    text: str
    background: Background | None = None
    unfinished: bool = False


_PROBE = Question("The train is late, so we are waiting for the bus.")


class Token(NamedTuple):
    text: str  # Empty for the end of the reply.
    probability: float = 1.0
    top_tokens: Mapping[str, float] = {}  # The likeliest, itself included.


def _as_text(text: str) -> str:
    """A server would obey a speaker's "<|im_end|>"."""
    return _CONTROL.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)


class Replies:
    """It finds out what the server can do by trying it."""

    def __init__(self, endpoint: Endpoint, prompt: ChatPrompt) -> None:
        if prompt.style == "translategemma":  # No server gives its template the languages.
            prompt = replace(prompt, style="translategemma-text")
        self.endpoint = endpoint
        self.prompt = prompt
        # llama-server spoils some templates when it continues a reply, and neither it nor vLLM can
        # run TranslateGemma's. They are given the prompt as plain text.
        is_gemma = prompt.style == "translategemma-text"
        self._plain = endpoint.owner == "llamacpp" or (is_gemma and endpoint.owner == "vllm")
        self._template = lru_cache(_KEPT_PROMPTS)(self._render)
        self._limit = "max_tokens"
        self._fields: dict[str, Any] = {}
        self._continuing: dict[str, Any] = {}
        self._echoes = False
        if self._plain:
            self._fields = {"temperature": 0, "logprobs": _TOP_TOKENS}
        else:
            self._find_fields()
        whole = self.tokens(_PROBE, "", 16)
        self.has_probabilities = any(token.top_tokens for token in whole)
        self.continues = self._plain or any(self._goes_on(whole, way) for way in (_CONTINUE, {}))
        if not self.continues and prompt.label:
            self.prompt = replace(prompt, asks_for_label=True)

    def _find_fields(self) -> None:
        """OpenAI's reasoning models have another name for the limit, and take no temperature."""
        try:
            self._choice(_PROBE, "", most := 1)
        except Refused:
            self._limit = "max_completion_tokens"
            most = 16  # They refuse fewer.
        for fields in _OPTIONAL:
            before = self._fields
            self._fields = before | fields
            try:
                self._choice(_PROBE, "", most)
            except Refused:
                self._fields = before

    def _goes_on(self, whole: list[Token], way: dict[str, Any]) -> bool:
        """Given the start of its own reply, it must write the rest, and be as sure of it. An echo
        of that start proves nothing."""
        self._continuing = way
        places = range(1, len(whole))
        opens = (i for i in places if whole[i].text[:1] == " " and len(_text(whole[:i])) > 3)
        cut = next(opens, len(whole) // 2)
        start = _text(whole[:cut]).strip()
        wanted = _text(whole[cut:]).strip()
        if not (start and wanted):
            return False
        try:
            odd = self._choice(_PROBE, _ODD_START, 4)["message"].get("content") or ""
            self._echoes = odd.startswith(_ODD_START)
            rest = self.tokens(_PROBE, start, 4)
        except Refused:
            return False
        is_same = _text(rest).strip()[:3] == wanted[:3]
        return is_same and abs(rest[0].probability - whole[cut].probability) <= _SAME_CHANCE

    def _render(self, background: Background | None, unfinished: bool) -> tuple[str, str]:
        """What the model's own template puts before the source and after it."""
        messages = self.prompt.messages(TEXT, background, _as_text, unfinished)
        if self.prompt.style == "translategemma-text":
            text = GEMMA_TURN.replace(TEXT, messages[0]["content"])
        else:
            body: dict[str, Any] = {"model": self.endpoint.model, "messages": messages}
            body |= {"chat_template_kwargs": {"enable_thinking": False}}
            address = self.endpoint.url.removesuffix("/v1") + "/apply-template"
            text = str(self.endpoint.post(address, body).get("prompt"))
        before, _, after = text.rpartition(TEXT)
        # A model that always reasons is made to have finished.
        return before, after + ("\n</think>\n\n" if after.rstrip().endswith("<think>") else "")

    def _choice(self, question: Question, start: str, most: int) -> dict[str, Any]:
        fields = self._fields | {self._limit: most}
        text, background, unfinished = question
        if self._plain:
            before, after = self._template(background, unfinished)
            return self.endpoint.complete(
                fields | {"prompt": before + _as_text(text) + after + start}
            )
        messages = self.prompt.messages(text, background, _as_text, unfinished)
        if start:
            messages.append({"role": "assistant", "content": start})
            fields |= self._continuing
        return self.endpoint.complete(fields | {"messages": messages})

    def tokens(self, question: Question, start: str, most: int) -> list[Token]:
        """About `most` of those that follow this `start`, which must not end in a space."""
        choice = self._choice(question, start, most)
        message = choice["message"]
        text = message.get("content") or ""
        # OpenAI's models reason unseen, and have then written nothing.
        apart = not text.removeprefix(start) and (
            message.get("reasoning_content")
            or message.get("reasoning")
            or self._limit != "max_tokens"
        )
        thinking = apart or ("<think>" in text and "</think>" not in text)
        if thinking and choice.get("finish_reason") == "length":
            if most < _REASONING_TOKENS:
                return self.tokens(question, start, _REASONING_TOKENS)
            raise Refused("The model reasons without end. Turn its thinking off in the server.")
        if self._echoes and start:
            text = text.partition(start.strip())[2] if start.strip() in text else text
        tokens = [self._token(entry) for entry in _entries(choice.get("logprobs") or {})]
        return _spelling(text, tokens, choice.get("finish_reason") != "length")

    def _token(self, entry: dict[str, Any]) -> Token:
        top_tokens: dict[str, float] = {}
        for option in entry.get("top_logprobs") or [entry]:
            text = option["token"]
            # The first bytes of a character spell nothing. vLLM names its end, and gives no bytes.
            if not text and (option.get("bytes") or self.endpoint.owner == "vllm"):
                text = "\ufffd"
            elif _CONTROL.fullmatch(text):
                text = ""
            top_tokens[text] = top_tokens.get(text, 0.0) + _chance(option)
        return Token(entry["token"], _chance(entry), top_tokens)


def _text(tokens: list[Token]) -> str:
    return "".join(token.text for token in tokens)


def _entries(logprobs: dict[str, Any]) -> list[dict[str, Any]]:
    """As a chat completion has them. OpenAI's form for a plain one is three lists."""
    if "tokens" not in logprobs:
        return logprobs.get("content") or []
    lists = (logprobs[key] for key in ("tokens", "token_logprobs", "top_logprobs"))
    return [
        {
            "token": token,
            "logprob": logprob,
            "top_logprobs": [
                {"token": text, "logprob": value} for text, value in (top or {}).items()
            ],
        }
        for token, logprob, top in zip(*lists, strict=True)
    ]


def _chance(entry: dict[str, Any]) -> float:
    return 0.0 if entry.get("logprob") is None else math.exp(min(entry["logprob"], 0))


def _spelling(text: str, tokens: list[Token], ended: bool) -> list[Token]:
    """The last tokens that spell the text, and then the end if it came. Reasoning has tokens and
    no text, and a server may trim the text's spaces."""
    end = Token("")
    if tokens and (not tokens[-1].text or _CONTROL.fullmatch(tokens[-1].text)):
        end = tokens.pop()._replace(text="")
    first = len(tokens)
    spelt = ""
    while first and len(spelt.strip()) < len(text.strip()):
        first -= 1
        spelt = tokens[first].text + spelt
    if first == 1 and tokens[0].text.isspace():
        first = 0
    found = [token for token in tokens[first:] if token.text]
    if spelt.strip() != text.strip():
        found = list(map(Token, re.findall(r"\s*(?:[^\W\u2e80-\ud7ff]+|\S)", text)))
    return [*found, end] if ended else found
