"""BLEU of whole sentences in int8 and in float32, with the paired interval of the difference.

python benchmarks/experiments/precisions.py MODEL PAIR SOURCE REFERENCE
"""

import sys

from simultrans.data.sentences import Sentences
from simultrans.evaluation.comparison import resample_traces
from simultrans.evaluation.traces import EvaluationSet, trace_policy
from simultrans.metrics.significance import paired_gain
from simultrans.nmt.loading import Model
from simultrans.policies.rules import Batch
from simultrans.process import tune_memory


def main(name: str, pair: str, source: str, reference: str) -> None:
    model = Model(name, pair)
    text = EvaluationSet.prepare(model.info, Sentences.read(source, reference), model.translator)
    words = {}
    bleu = {}
    for precision in ("float32", "int8"):
        traces = trace_policy(model.translator(precision), Batch(), text)
        words[precision] = [trace.words for trace in traces]
        bleu[precision] = resample_traces(traces, lowercase=False)["LAAL"].bleu
        print(f"{precision}: {bleu[precision][0]:.2f} BLEU")
    same = sum(a == b for a, b in zip(*words.values(), strict=True))
    print(f"int8 less float32: {paired_gain(bleu['int8'], bleu['float32'])}")
    print(f"{same} of {len(text.sources)} translations are the same.")


if __name__ == "__main__":
    tune_memory()
    main(*sys.argv[1:])
