"""What the rules of live/text change in real text: each change, with its count and an example.

    python benchmarks/experiments/rewritten.py MODEL PAIR [--bare] FILE...

`--bare` first takes away the capitals and the punctuation, as some recognisers do.
"""

import sys
from collections import defaultdict
from difflib import SequenceMatcher
from pathlib import Path

from simultrans.data.text import read_lines
from simultrans.live.inputs import Input
from simultrans.live.session import LiveTranslator
from simultrans.live.text.words import bare


def main(model: str, pair: str, *names: str) -> None:
    live = LiveTranslator(model, "batch", pair, segment="--bare" in names)
    changes = defaultdict[tuple[str, str], list[str]](list)
    lines = 0
    for line in (line for name in names if name != "--bare" for line in read_lines(Path(name))):
        said = [*filter(None, map(bare, line.split()))] if "--bare" in names else line.split()
        preparer = live.new_translation().preparer
        lines = lines + 1
        sentences = live.new_source().take(Input(" ".join(said), end=True), together=True)
        given = [
            word for each in sentences for chunk in preparer.take(each) for word in chunk.words
        ]
        for kind, a, b, c, d in SequenceMatcher(None, said, given, autojunk=False).get_opcodes():
            if kind != "equal":
                example = " ".join(said[max(a - 3, 0) : b + 3])
                changes[" ".join(said[a:b]), " ".join(given[c:d])].append(example)
    print(f"{sum(map(len, changes.values())):,} changes in {lines:,} lines.")
    for (before, after), examples in sorted(changes.items(), key=lambda item: -len(item[1])):
        print(len(examples), before, after, examples[0], sep="\t")


if __name__ == "__main__":
    main(*sys.argv[1:])
