"""A reasoning model's text, split into its thinking and its answer."""

import re
from typing import NamedTuple

# The tag that opens the thinking, and the one that closes it.
TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
}
# gpt-oss writes messages on channels, and only the channel `final` is the answer.
CHANNEL, MESSAGE = "<|channel|>", "<|message|>"
CHANNEL_MESSAGE = re.compile(
    r"<\|channel\|>\s*(\w+)[^<]*+(?:<\|constrain\|>[^<]*+)?<\|message\|>"
    r"(.*?)(?=<\|(?:channel|start|end|return|call)\|>|\Z)",
    re.DOTALL,
)
# The same, decoded without its special tokens: "analysisWe need to...assistantfinalHello".
BARE_ANALYSIS = re.compile(r"\s*(?:assistant)?analysis(?=[A-Z]|.*assistantfinal)", re.DOTALL)
BARE_FINAL = "assistantfinal"
# All that a tokenizer must keep for the split to be found.
MARKERS = (*TAGS, *TAGS.values(), "<|channel>", CHANNEL, MESSAGE, "<|start|>", "<|end|>")

OPENING = re.compile("|".join(map(re.escape, TAGS)))
CLOSING = re.compile("|".join(map(re.escape, TAGS.values())))
STRAY_CHARACTERS = 12  # a steered model may write a token or two before it starts to think


class Reply(NamedTuple):
    thinking: str | None  # None where the text shows no thinking
    answer: str
    finished: bool = True  # False where the text ends inside the thinking


def opens_thinking(prompt: str) -> bool:
    """Whether a rendered prompt leaves the model inside its thinking."""
    return prompt.rstrip().endswith(tuple(TAGS))


def _may_have_tags(text: str) -> bool:
    """Far quicker than a search, and false for most texts."""
    return "<" in text or "THINK]" in text or "◁" in text


def closes_unopened(text: str) -> bool:
    """Whether the first tag is a closing one, as when the chat template opened the thinking."""
    closing = CLOSING.search(text) if _may_have_tags(text) else None
    return closing is not None and OPENING.search(text, 0, closing.start()) is None


def split_thinking(text: str, opened: bool | None = None) -> Reply:
    """`opened` says whether the prompt opened the thinking. Where that is unknown, the text decides."""
    has_tags = _may_have_tags(text)
    if has_tags and (text.lstrip().startswith(CHANNEL) or CHANNEL_MESSAGE.search(text)):
        return _split_channels(text)
    analysis = BARE_ANALYSIS.match(text)
    if analysis and opened is None:
        thinking, final, answer = text[analysis.end() :].partition(BARE_FINAL)
        return Reply(thinking.strip(), answer, finished=bool(final))
    if opened or (opened is None and closes_unopened(text)):
        return _split_inside(text)
    opening = OPENING.search(text) if has_tags else None
    if opening is None:
        return Reply(None, text)
    before = text[: opening.start()]
    if len(before.strip()) > STRAY_CHARACTERS and not before.endswith("\n"):  # the answer only mentions the tag
        return Reply(None, text)
    reply = _split_inside(text[opening.end() :])
    return reply._replace(answer=before.lstrip() + reply.answer) if reply.finished else reply


def _split_inside(text: str) -> Reply:
    """`text` starts inside the thinking, which the model may close and at once take up again."""
    for closing in CLOSING.finditer(text):
        answer = text[closing.end() :].lstrip()
        if not OPENING.match(answer):
            return Reply(_without_tags(text[: closing.start()]), answer)
    return Reply(_without_tags(text), "", finished=False)


def _without_tags(text: str) -> str:
    return CLOSING.sub("", OPENING.sub("", text)).strip()


def _split_channels(text: str) -> Reply:
    messages = CHANNEL_MESSAGE.findall(text)
    thinking = [message.strip() for channel, message in messages if channel != "final"]
    answers = [message for channel, message in messages if channel == "final"]
    return Reply("\n\n".join(thinking), "\n\n".join(answers), finished=bool(answers))
