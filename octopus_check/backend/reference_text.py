"""The fixed texts on which models, SAEs and features are measured. They are pinned, since locks rest on them."""

from functools import cache
from pathlib import Path

from octopus_check.core.digests import digest

SEPARATOR = "\n%%\n"
# `scale: residual` is measured on these. Changing them changes what every such coefficient means.
REFERENCE_TEXTS = (
    "The ferry left the harbour shortly after seven, and by noon the island was a grey line on the horizon. "
    "Most of the passengers slept, while the rest drank tea and argued about the weather.",
    "To make the sauce, soften an onion in butter, add the flour and stir for two minutes. Pour in the milk "
    "a little at a time, then season it and leave it over a low heat until it thickens.",
    "Question: Why does ice float?\nAnswer: Water expands by about 9% when it freezes, so ice is less dense than "
    "the liquid around it. I hope that helps, and I am happy to explain it in more detail.",
)

# An SAE must reconstruct these. They are plain enough for one that was trained on web text or on chats.
RECONSTRUCTION_TEXTS = (
    *REFERENCE_TEXTS,
    "The city council voted on Tuesday to spend more money on buses and schools. Several people who live near the "
    "river said that the plan does not go far enough, and the mayor promised to look at it again next year.",
    "Here are some tips that can help you sleep better:\n\n1. Go to bed at the same time every day.\n2. Keep your "
    "room dark and quiet.\n3. Avoid coffee in the evening.\n\nIf the problem continues, talk to your doctor.",
    "Plants use the energy of sunlight to turn water and carbon dioxide into sugar. This process takes place in the "
    "leaves, and it releases the oxygen that animals need in order to breathe.",
    '"I thought you had gone home," she said. He shook his head, put the box down on the kitchen table and opened '
    "it slowly. Inside were the letters that their mother had written when she was young.",
    "A computer program is a list of instructions. For example, a function can take a list of numbers, add them "
    "together and return the result. Good programmers test their code, because small mistakes are easy to miss.",
    "Thank you for your message. I am sorry to hear that you have had a difficult week at work. It is normal to feel "
    "tired when so much is changing, and it may help to share your worries with a friend.",
    "During the nineteenth century, railways changed the way that people lived and worked. Goods could be carried "
    "across the country in a single day, prices fell, and many small towns grew into large cities.",
)


@cache
def reference_text() -> tuple[str, ...]:
    """Its passages, each of which is read on its own."""
    return tuple(Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").strip().split(SEPARATOR))


def identity() -> str:
    return digest(reference_text())
