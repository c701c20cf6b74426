"""The in-process translator: it memoises decoder steps, and batches those that requests lack."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch

from simultrans.models.ending import Ending
from simultrans.models.layers import freeze
from simultrans.nmt.interface import END, Answer, Readout, Request, ending_for
from simultrans.nmt.model import CLOSED, UNTRAINED, TranslationModel
from simultrans.nmt.stepper import Prefix, Step, Stepper, unit_scale
from simultrans.nmt.words import WordAssembler

DEFAULT_CACHE_MB = 512
_STEP_OVERHEAD_BYTES = 1200  # A memoised step's key and Python objects.
_DRAFT_TOKENS_PER_WORD = 3
_ROOM_PER_WORD = 4  # In cached tokens, with room to spare.
_LEAST_PART = 32  # In sources.
# A memoised step serves a readout if it has this field.
_NEEDED_FIELD = dict(
    zip(Readout, map(Step._fields.index, ("best", "focus", "contexts", "top_tokens")), strict=True)
)


class StepMemo:
    """The most recently used steps, in two generations: a full young one replaces the old.

    A lookup is on the path of every token, and this is one dict access where an LRU takes several.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._young: dict[Prefix, Step] = {}
        self._old: dict[Prefix, Step] = {}

    def __len__(self) -> int:
        return len(self._young) + len(self._old)

    def get(self, prefix: Prefix) -> Step | None:
        step = self._young.get(prefix)
        if step is None and self._old and (step := self._old.pop(prefix, None)):
            self._young[prefix] = step
        return step

    def update(self, steps: dict[Prefix, Step]) -> None:
        if len(self._young) + len(steps) > self.capacity // 2:
            self._young, self._old = {}, self._young
        self._young.update(steps)


class LocalTranslator:
    def __init__(self, model: TranslationModel, cache_mb: float = DEFAULT_CACHE_MB) -> None:
        self.model = model
        self.info = model.info
        self.alphabet = model.codec.alphabet
        self.precision = model.precision
        self.pretrained = model.pretrained
        budget = int(cache_mb * 2**20)
        with torch.inference_mode():
            self.decoder = model.new_decoder(model.network, budget * 2 // 3)
            if model.ending is not None:
                self.decoder.ending = self._placed(model.ending)
            self.stepper = Stepper(model.codec, self.decoder, self.info.dim)
        self.steps = StepMemo(budget // 3 // (4 * self.info.dim + _STEP_OVERHEAD_BYTES))
        self.computed = 0  # Decoder steps that no cache could answer.
        self.passes = 0  # The batches in which they were computed.
        self._assembler = WordAssembler(
            model.codec, self.decoder.follows_path, self._embed, self._top_tokens
        )

    def _placed(self, ending: Ending) -> Ending:
        """A copy of its own, as a model's pairs share their network and not their endings."""
        placed = copy.deepcopy(ending).to(self.decoder.device, self.decoder.embeddings.dtype)
        freeze(placed, self.precision == "int8")
        return placed

    def _prompted(self, request: Request) -> Request:
        ending = ending_for(request, self.info.ending)
        if ending == CLOSED and not request.background:
            return request
        learnt = self.decoder.ending
        if ending not in (
            CLOSED,
            UNTRAINED,
        ):  # A policy may name that of the model it was tuned from.
            ending = self.info.ending
        tokens = learnt.tokens if learnt is not None and ending == self.info.ending else ()
        source = self.model.codec.prompted(request.source, request.background, ending, tokens)
        return request._replace(source=source)

    def __deepcopy__(self, memo: object) -> "LocalTranslator":
        return self  # Gymnasium copies an env's arguments, and a translator is there to be shared.

    def fresh(self) -> "LocalTranslator":
        """With empty caches."""
        return LocalTranslator(self.model)

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        answers: dict[int, Answer] = {}
        alike: dict[Readout, dict[int, Request]] = {}
        for i, request in enumerate(requests):
            alike.setdefault(request.readout, {})[i] = request
        for readout, group in alike.items():
            for part in self._cacheable(group):
                answers |= self._answer(part, readout)
        return [answers[i] for i in range(len(requests))]

    def _cacheable(self, requests: dict[int, Request]) -> Iterator[dict[int, Request]]:
        """Parts that the cache can hold. Any more would evict one another at every token."""
        part: dict[int, Request] = {}
        sources = set[tuple[str, ...]]()
        tokens = 0
        for i, request in requests.items():
            if request.source not in sources:
                if tokens > self.decoder.cached_tokens and len(sources) >= _LEAST_PART:
                    yield part
                    part = {}
                    sources = set()
                    tokens = 0
                sources.add(request.source)
                tokens += _ROOM_PER_WORD * len(request.source)
            part[i] = request
        yield part

    def _answer(self, requests: dict[int, Request], readout: Readout) -> dict[int, Answer]:
        """Each request runs until it needs a step that is not memoised; those form one batch."""
        answers = {}
        recall = self.steps.get
        tasks = [
            (i, self._assembler.answer(self._prompted(request))) for i, request in requests.items()
        ]
        running = [(i, task, next(task)) for i, task in tasks]
        drafts = self.decoder.redecodes
        needed = _NEEDED_FIELD[readout]
        while True:
            waiting = []
            wanted: dict[Prefix, int] = {}
            for i, task, prefix in running:
                try:
                    while (step := recall(prefix)) and step[needed] is not None:
                        prefix = task.send(step)
                except StopIteration as stop:
                    answers[i] = stop.value
                    continue
                waiting.append((i, task, prefix))
                draft = self._draft(prefix, requests[i]) if drafts else ()
                longer = (prefix[0], prefix[1] + draft, ()) if draft else prefix
                wanted[longer] = max(len(draft) + 1, wanted.get(longer, 0))
            if not waiting:
                return answers
            fresh = self.stepper.step(wanted, readout)
            self.computed = self.computed + len(fresh)
            self.passes = self.passes + 1
            self.steps.update(fresh)
            running = waiting

    def _draft(self, prefix: Prefix, request: Request) -> tuple[int, ...]:
        """What followed this target before the last word was read. It usually still does, and the
        steps along it then come from the same pass. A wrong draft changes no result."""
        target = prefix[1]
        if request.draft and target == request.target:
            return request.draft
        if not (read := request.source[: -2 if request.source[-1] == END else -1]):
            return ()
        earlier = self._prompted(request._replace(source=read)).source
        draft: tuple[int, ...] = ()
        while len(draft) < _DRAFT_TOKENS_PER_WORD * request.limit:
            step = self.steps.get((earlier, target + draft, ()))
            if step is None or step.best in self.model.codec.stops:
                break
            draft += (step.best,)
        return draft

    def _top_tokens(self, prefix: Prefix) -> list[int]:
        """The likeliest next tokens. They are seldom needed, so this joins no batch."""
        return list(self.stepper.step({prefix: 1}, Readout.TOP_TOKENS)[prefix].top_tokens or ())

    @cached_property
    def _embeddings(self) -> np.ndarray:
        """Copied from the device once, and only for a policy that observes them."""
        return unit_scale(self.decoder.embeddings).cpu().numpy()

    def _embed(self, token: int) -> bytes:
        return self._embeddings[token].tobytes()
