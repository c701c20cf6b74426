"""A model server's replies as tokens, whichever way that server takes a reply's start."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from simultrans.nmt.chat import Background, ChatPrompt, Message
from simultrans.nmt.remote.endpoint import Endpoint, Refused

_TOP_TOKENS = 5
_REASONING_TOKENS = 4096
_PROBE = "The train is late, so we are waiting for the bus."
_ODD_START = "Zebra 7"
# Each is sent if the server takes it.
_OPTIONAL: tuple[dict[str, Any], ...] = (
    {"logprobs": True, "top_logprobs": _TOP_TOKENS},
    {"reasoning_effort": "none"},  # Ollama's way.
)
_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}  # vLLM's way.
_CONTROL = re.compile(r"<[^\s<>]{1,40}>|\[/?[A-Z_]{3,20}\]")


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
        # Only these two run the model's own template, which takes the languages as fields.
        if prompt.style == "translategemma" and endpoint.owner not in ("llamacpp", "vllm"):
            prompt = replace(prompt, style="translategemma-text")
        self.endpoint = endpoint
        self.prompt = prompt
        self._fields: dict[str, Any] = {"temperature": 0}
        self._continuing: dict[str, Any] = {}
        self.echoes = False
        messages = self.messages(_PROBE)
        codes = prompt.codes if prompt.style == "translategemma" else {}
        for fields in ({"chat_template_kwargs": {"enable_thinking": False, **codes}}, *_OPTIONAL):
            try:
                endpoint.complete(self._fields | fields | {"messages": messages, "max_tokens": 1})
                self._fields |= fields
            except Refused:
                continue
        whole = self.tokens(messages, "", 16)
        self.has_probabilities = any(token.top_tokens for token in whole)
        self.continues = any(self._goes_on(messages, whole, way) for way in (_CONTINUE, {}))

    def _goes_on(self, messages: list[Message], whole: list[Token], way: dict[str, Any]) -> bool:
        """A server that cannot would answer anew, or refuse."""
        self._continuing = way
        self.echoes = False
        text = "".join(token.text for token in whole).strip()
        cut = next(
            (gap.start() for gap in re.finditer(r"\s", text) if gap.start() > 3), len(text) // 2
        )
        try:
            odd, rest = (
                self._choice(messages, start, 4)["message"].get("content") or ""
                for start in (_ODD_START, text[:cut])
            )
        except Refused:
            return False
        self.echoes = odd.startswith(_ODD_START)
        return self.echoes or (bool(rest.strip()) and text[cut:].lstrip()[:3] == rest.lstrip()[:3])

    def messages(self, text: str, background: Background | None = None) -> list[Message]:
        return self.prompt.messages(text, background, _as_text)

    def _choice(self, messages: list[Message], start: str, most: int) -> dict[str, Any]:
        fields = self._fields | {"messages": messages, "max_tokens": most}
        if start:
            fields |= {"messages": [*messages, {"role": "assistant", "content": start}]}
        return self.endpoint.complete(fields | self._continuing if start else fields)

    def tokens(self, messages: list[Message], start: str, most: int) -> list[Token]:
        """About `most` of those that follow this `start`, which must not end in a space."""
        choice = self._choice(messages, start, most)
        message = choice["message"]
        text = message.get("content") or ""
        apart = not text.removeprefix(start) and (
            message.get("reasoning_content") or message.get("reasoning")
        )
        thinking = apart or ("<think>" in text and "</think>" not in text)
        if thinking and choice.get("finish_reason") == "length":
            if most < _REASONING_TOKENS:
                return self.tokens(messages, start, _REASONING_TOKENS)
            raise Refused("The model reasons without end. Turn its thinking off in the server.")
        if self.echoes and start:
            text = text.partition(start.strip())[2] if start.strip() in text else text
        entries = (choice.get("logprobs") or {}).get("content") or []
        ended = choice.get("finish_reason") != "length"
        return _spelling(text, list(map(_token, entries)), ended, bool(start))


def _token(entry: dict[str, Any]) -> Token:
    top_tokens: dict[str, float] = {}
    for option in entry.get("top_logprobs") or [entry]:
        partial = not option["token"] and option.get("bytes")  # The first bytes of a character.
        text = (
            "\ufffd" if partial else "" if _CONTROL.fullmatch(option["token"]) else option["token"]
        )
        top_tokens[text] = top_tokens.get(text, 0.0) + _chance(option)
    return Token(entry["token"], _chance(entry), top_tokens)


def _chance(entry: dict[str, Any]) -> float:
    return 0.0 if entry.get("logprob") is None else math.exp(min(entry["logprob"], 0))


def _spelling(text: str, tokens: list[Token], ended: bool, goes_on: bool) -> list[Token]:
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
