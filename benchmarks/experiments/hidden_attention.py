"""`auto` over t5-small with its attention hidden, as behind a model server.

python benchmarks/experiments/hidden_attention.py SOURCE REFERENCE POLICY...
"""

import sys
from pathlib import Path

from simultrans.data.sentences import Sentences
from simultrans.evaluation.scores import summarise
from simultrans.evaluation.traces import EvaluationSet, trace_policy
from simultrans.nmt.loading import load_translator
from simultrans.policies.specs import load_policy


def main(source: str, reference: str, *specs: str) -> None:
    translator = load_translator("google-t5/t5-small", "en-de", precision="auto")
    info = translator.info
    shown = translator.answer
    translator.answer = lambda requests: [each._replace(alignment=()) for each in shown(requests)]
    sentences = Sentences.read(Path(source), Path(reference))
    text = EvaluationSet.prepare(info, sentences, lambda: translator)
    for spec in specs:
        policy = load_policy(spec)
        scores = summarise(trace_policy(translator, policy, text), False)
        print("{}: {BLEU:.1f} BLEU at a LAAL of {LAAL:.2f}".format(spec, **scores), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
