"""Short labels for long texts, which stay distinct."""

import os
from collections import Counter
from collections.abc import Iterable

from octopus_check.report.text import one_line


def cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def told_apart(texts: Iterable[str], width: int) -> dict[str, str]:
    """Texts with the same opening keep the part where they first differ. Any that are still alike get a number."""
    lines = {text: one_line(text) for text in texts}
    ordered = sorted(set(lines.values()))
    shared = dict.fromkeys(ordered, 0)
    for one, other in zip(ordered, ordered[1:], strict=False):
        length = len(os.path.commonprefix([one, other]))
        shared[one], shared[other] = max(shared[one], length), length
    labels = {text: _from_difference(line, shared[line], width) for text, line in lines.items()}
    counts, seen = Counter(labels.values()), Counter[str]()
    for text, label in labels.items():
        seen[label] += 1
        labels[text] = f"{cut(label, width - 4)} ({seen[label]})" if counts[label] > 1 else label
    return labels


def _from_difference(line: str, shared: int, width: int) -> str:
    head = width // 3
    if len(line) <= width or shared < width - head:
        return cut(line, width)
    word = max(line.rfind(" ", 0, shared + 1) + 1, shared - head)
    start = min(word, len(line) - (width - head - 1))
    return cut(f"{line[:head]}…{line[start:]}", width)
