"""A sweep's `system` text, put where the model will see it."""

from octopus_check.backend.cached import CachedBackend
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.models import Messages, ModelSource, PromptFormat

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
