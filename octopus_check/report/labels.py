"""Short labels for long texts, which stay distinct."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from octopus_check.report.text import one_line


def cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def told_apart(texts: Iterable[str], width: int) -> dict[str, str]:
    """Texts with the same opening keep the part where they first differ. Any that are still alike get a number."""
    lines = {text: one_line(text) for text in texts}
    ordered = sorted(set(lines.values()))
    shared = dict.fromkeys(ordered, 0)
    for one, other in pairwise(ordered):
        length = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(one))
        shared[one], shared[other] = max(shared[one], length), length
    labels = {text: _from_difference(line, shared[line], width) for text, line in lines.items()}
    counts = Counter(labels.values())
    alike = [text for text, label in labels.items() if counts[label] > 1]
    for number, text in enumerate(alike, 1):
        labels[text] = cut(labels[text], width - len(f" ({number})")) + f" ({number})"
    return labels


def _from_difference(line: str, shared: int, width: int) -> str:
    head = width // 3
    if len(line) <= width or shared < width - head:
        return cut(line, width)
    word = max(line.rfind(" ", 0, shared + 1) + 1, shared - head)
    start = min(word, len(line) - (width - head - 1))
    return cut(f"{line[:head]}…{line[start:]}", width)
