"""A prompt and its settings, as the tokens and the cell that a back end takes."""

from octopus_check.backend.cached import CachedBackend
from octopus_check.backend.instructions import instructed
from octopus_check.common.errors import ClaimError
from octopus_check.datatypes.models import Messages, ModelSource, Tokens
from octopus_check.datatypes.requests import Cell, Edit, Sampling
from octopus_check.datatypes.samples import Prompt
from octopus_check.parsing.settings import Setup


def messages_of(
    backend: CachedBackend, model: ModelSource, setup: Setup, prompt: Prompt, system: str | None = None
) -> Messages:
    *earlier, (role, last) = prompt.messages
    return instructed(backend, model, setup.prompt_format, (*earlier, (role, setup.templated(last))), system)


def tokens_of(
    backend: CachedBackend, model: ModelSource, setup: Setup, prompt: Prompt, system: str | None = None
) -> Tokens:
    return backend.prompt_tokens(model, messages_of(backend, model, setup, prompt, system), setup.prompt_format)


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
    return Cell(model, tokens, edits, sampling, setup.seed)


def require_room(backend: CachedBackend, model: ModelSource, prompt: int, completion: int) -> None:
    if prompt + completion > (context := backend.facts(model).context):
        raise ClaimError(
            f"a prompt of {prompt} tokens and {completion} new tokens exceed the context length of "
            f"{model.name}, {context} tokens; shorten the prompt or lower `max_new_tokens`"
        )
