"""The in-process translator: whole words, assembled from memoised decoder steps."""

from collections.abc import Generator, Sequence
from functools import lru_cache

import torch

from simultrans.nmt.cache import LRU
from simultrans.nmt.interface import END, Answer, Candidate, Detail, Request, Scalars
from simultrans.nmt.model import TranslationModel
from simultrans.nmt.stepper import SENTENCE_MARKS, Prefix, Step, Stepper, unit_scale

DEFAULT_CACHE_MB = 512
_STEP_OVERHEAD_BYTES = 1200  # A memoised step's key and Python objects.
_SPARE_TOKENS = (
    24  # A word may have this many tokens more than the longest source word has letters.
)
_UNSPELLABLE = "UNK"


class LocalTranslator:
    def __init__(self, model: TranslationModel, cache_mb: float = DEFAULT_CACHE_MB) -> None:
        self.model, self.info, self._vocabulary = model, model.info, model.vocabulary
        budget = int(cache_mb * 2**20)
        with torch.inference_mode():
            self.stepper = Stepper(model, budget * 2 // 3)
        self.steps: LRU[Step] = LRU(budget // 3 // (4 * self.info.dim + _STEP_OVERHEAD_BYTES))
        self.computed = 0  # Decoder steps that no cache could answer.
        self._embedding = lru_cache(8192)(self._embed)
        self._spell = lru_cache(1 << 15)(self._vocabulary.decode_word)

    def __deepcopy__(self, memo: object) -> "LocalTranslator":
        return self  # Gymnasium copies an env's arguments, and a translator is there to be shared.

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        """Each request runs until it needs a step that is not memoised; those form one batch."""
        answers: dict[int, Answer] = {}
        running = {i: self._answer(request) for i, request in enumerate(requests)}
        wanted = {i: next(task) for i, task in running.items()}
        fresh: dict[Prefix, Step] = {}
        while True:
            for i, prefix in list(wanted.items()):
                try:
                    while step := self.steps.get(prefix) or fresh.get(prefix):
                        prefix = running[i].send(step)
                    wanted[i] = prefix
                except StopIteration as stop:
                    answers[i] = stop.value
                    del wanted[i]
            if not wanted:
                return [answers[i] for i in range(len(requests))]
            fresh = self.stepper.step(list(wanted.values()))
            self.computed += len(fresh)
            for prefix, step in fresh.items():
                self.steps.put(prefix, step)

    def _after(self, prefix: Prefix, token: int) -> Prefix:
        source, target, reads = prefix
        return source, (*target, token), (*reads, len(source)) if self.stepper.follows_path else ()

    def _answer(self, request: Request) -> Generator[Prefix, Step, Answer]:
        source, end = request.source, self._vocabulary.end
        ended = source[-1] == END
        prefix: Prefix = (
            source,
            request.target,
            request.reads if self.stepper.follows_path else (),
        )
        step = yield prefix
        answer = Answer([])
        while len(answer.words) < request.limit and step.word_start != end:
            first = step
            word, prefix, step = yield from self._word(prefix, first)
            if not word.text:
                if ended or answer.words:
                    break
                word = word._replace(text=_UNSPELLABLE)
            if answer.words and word.probability < request.floor:
                break
            answer.words.append(word)
            if request.detail and answer.scalars is None:
                answer = self._describe(answer, request, first, step)
            if not self._vocabulary.starts_word(step.best):
                break  # The model would end here, or is stuck inside one endless word.
        return answer

    def _word(
        self, prefix: Prefix, step: Step
    ) -> Generator[Prefix, Step, tuple[Candidate, Prefix, Step]]:
        """Decode up to the next word boundary. Also returns the prefix and the step there."""
        vocabulary, source = self._vocabulary, prefix[0]
        tokens: tuple[int, ...] = ()
        token, probability = step.word_start, step.probability
        while True:
            tokens += (token,)
            prefix = self._after(prefix, token)
            step = yield prefix
            token = step.best
            if len(tokens) > _SPARE_TOKENS and len(tokens) > _SPARE_TOKENS + max(map(len, source)):
                break
            if token == vocabulary.end or vocabulary.starts_word(token):
                # Some tokens spell nothing, such as a bare space or an unknown character.
                if self._spell(tokens) or step.word_start == vocabulary.end:
                    break
                token = step.word_start
            probability *= step.best_probability

        # A full stop before the end token would close the translation while the source runs on.
        premature = (
            token == vocabulary.end
            and source[-1] != END
            and vocabulary.pieces[tokens[-1]] in SENTENCE_MARKS
            and source[-1][-1] not in SENTENCE_MARKS
        )
        if premature and self._spell(tokens[:-1]):
            tokens = tokens[:-1]
        return Candidate(self._spell(tokens), tokens, probability), prefix, step

    def _describe(self, answer: Answer, request: Request, first: Step, after: Step) -> Answer:
        word = answer.words[0]
        scalars = Scalars(
            word.probability,
            first.probability,
            first.margin,
            first.entropy,
            first.end_probability,
            *first.attention,
            after.probability,
            after.end_probability,
            after.attention[0],
        )
        if request.detail < Detail.VECTORS:
            return Answer(answer.words, scalars)
        word_starts = filter(self._vocabulary.starts_word, reversed(request.target))
        last = next(word_starts, self._vocabulary.start)
        vectors = first.contexts + self._embedding(last) + self._embedding(word.tokens[0])
        return Answer(answer.words, scalars, vectors)

    def _embed(self, token: int) -> bytes:
        return unit_scale(self.model.network.target_embedding.weight[token]).tobytes()
