"""A prompt and its settings, as the tokens and the cell that a back end takes."""

from octopus_check.backend.cached import CachedBackend
from octopus_check.core.data.models import Messages, ModelSource, PromptFormat, Tokens
from octopus_check.core.data.requests import Cell, Edit, Sampling
from octopus_check.core.data.samples import Prompt
from octopus_check.core.errors import ClaimError
from octopus_check.core.parsing.settings import Setup

PARAGRAPH = "\n\n"


def instructed(
    backend: CachedBackend, model: ModelSource, form: PromptFormat, messages: Messages, system: str | None
) -> Messages:
    """The messages with `system` as their system message, or before the first where the model has no such role."""
    if system is None:
        return messages
    (role, content), *later = messages
    if role == "system":
        return (role, content + PARAGRAPH + system), *later
    if _has_system_role(backend, model, form):
        return ("system", system), *messages
    return (role, system + PARAGRAPH + content), *later


def _has_system_role(backend: CachedBackend, model: ModelSource, form: PromptFormat) -> bool:
    """Raw prompts have none, Gemma 2's template refuses it, and some templates drop the message without a word."""

    def compute() -> bool:
        tokenizer = backend.inner.tokenizer(model)
        try:
            short, long = (tokenizer.prompt((("system", text), ("user", "Hello")), form) for text in ("a", "a b c"))
        except ClaimError:
            return False
        return short != long

    return bool(backend.memo.value(model.name, ("system role", model.files, form.key), compute))


def messages_of(
    backend: CachedBackend, model: ModelSource, setup: Setup, prompt: Prompt, system: str | None = None
) -> Messages:
    *earlier, (role, last) = prompt.messages
    return instructed(backend, model, setup.prompt_format, (*earlier, (role, setup.templated(last))), system)


def tokens_of(
    backend: CachedBackend, model: ModelSource, setup: Setup, prompt: Prompt, system: str | None = None
) -> Tokens:
    form = backend.prompt_format(model, setup)
    return backend.prompt_tokens(model, messages_of(backend, model, setup, prompt, system), form)


def make_cell(
    backend: CachedBackend,
    model: ModelSource,
    setup: Setup,
    prompt: Prompt,
    edits: tuple[Edit, ...],
    sampling: Sampling,
    system: str | None = None,
) -> Cell:
    tokens = tokens_of(backend, model, setup, prompt, system)
    require_room(backend, model, len(tokens), sampling.max_new_tokens)
    require_context(backend, edits, prompt, len(tokens), sampling.max_new_tokens - 1, "Lower `max_new_tokens`")
    return Cell(model, tokens, edits, sampling, setup.seed)


def require_room(backend: CachedBackend, model: ModelSource, prompt: int, completion: int) -> None:
    if prompt + completion > (context := backend.facts(model).context):
        raise ClaimError(
            f"a prompt of {prompt} tokens and {completion} new tokens exceed the context length of "
            f"{model.name}, {context} tokens; shorten the prompt or lower `max_new_tokens`"
        )


def require_context(
    backend: CachedBackend, edits: tuple[Edit, ...], prompt: Prompt, length: int, later: int, remedy: str
) -> None:
    """A clamp or a splice encodes each token that it acts on: the prompt's `length`, and the `later` ones."""
    for edit in edits:
        if edit.sae:
            acts = f"`mode: {edit.mode}` on {prompt.text[:60]!r} reaches"
            longest = max(length, *map(len, edit.donors.texts)) if edit.donors else length
            backend.require_context(edit.sae, longest, acts, "Shorten the prompt")
            if edit.positions != "prompt":
                backend.require_context(edit.sae, length + later, acts, f"{remedy}, or set `positions: prompt`")
