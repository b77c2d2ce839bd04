"""The keys that say how samples are made. A study, a claim and a sweep may each set them."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, PrivateAttr, TypeAdapter, model_validator

from octopus_check.core import limits
from octopus_check.core.data.models import PromptFormat
from octopus_check.core.parsing.closed import Closed, Invalid
from octopus_check.core.parsing.corpus_spec import CorpusSpec
from octopus_check.core.parsing.references import Local
from octopus_check.core.parsing.sae_spec import SaeSpec
from octopus_check.core.parsing.values import NUMERIC, WHOLE, Index, Positive, Several, Text, amount, number, whole

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
THINKING_SWITCHES = ("enable_thinking", "thinking")  # arguments of chat templates
FORMAT_KEYS = {"chat", "bos", "add_special_tokens", "prompt_template"}
SAMPLING_NUMBERS = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty", "max_new_tokens")


class ModelSpec(Closed):
    """A causal language model. A bare value is its `id`."""

    shorthand = "id"
    id: Local
    """A hub id or a folder, of a model or of a LoRA adapter."""
    revision: str | None = None
    """The hub commit, tag or branch."""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    """The precision of weights and activations. The default gives the same evidence on every device."""
    trust_remote_code: bool = False
    """Run code that comes with the model. Needs the consent `remote-code`."""

    @property
    def location(self) -> str | Path:
        is_folder = self.id.path.is_dir() or re.match(r"[./~\\]|[A-Za-z]:", self.id.name)
        return self.id.path if is_folder else self.id.name

    @property
    def commit(self) -> str | None:
        """Its `revision`, if that is a commit. A branch or a tag can move."""
        return self.revision if re.fullmatch("[0-9a-f]{40}", self.revision or "") else None

    @property
    def is_pinned(self) -> bool:
        return self.commit is not None and not isinstance(self.location, Path)


def _token(value: Any) -> str | int:
    """A token's text, or its id if the number is not in quotes."""
    is_id = type(value) is int or (getattr(value, "plain", False) and value.isdigit())
    if is_id and 0 <= int(value) < 2**31:
        return int(value)
    if is_id or not isinstance(value, str) or not value:
        raise ValueError("must be the text or the id of a token")
    return str(value)


class SamplingSpec(Closed):
    """How tokens are drawn. What is unset comes from the model's generation config, or else `generate`'s defaults."""

    temperature: Annotated[float, Field(ge=0), BeforeValidator(number), NUMERIC] | None = None
    """0 is greedy. So is a model whose config has `do_sample: false`, unless you set this or a filter below."""
    top_k: Index | None = None
    """0 turns it off."""
    top_p: Annotated[float, Field(gt=0, le=1), BeforeValidator(amount), NUMERIC] | None = None
    """1 turns it off."""
    min_p: Annotated[float, Field(ge=0, le=1), BeforeValidator(amount), NUMERIC] | None = None
    """0 turns it off."""
    repetition_penalty: Positive | None = None
    """1 turns it off."""
    max_new_tokens: Annotated[int, Field(ge=1, le=limits.NEW_TOKENS), BeforeValidator(whole), WHOLE] | None = None
    """The token budget of a completion; 256 if unset."""
    stop: Several[Annotated[str | int, PlainValidator(_token, json_schema_input_type=str | int)]] | None = None
    """Tokens that end a completion, beside the model's own EOS tokens. Each is one token's text, or its id."""
    generation_config: bool | None = None
    """`false` takes nothing from the model's generation config but its EOS tokens."""

    def stated(self) -> dict[str, Any]:
        """The numbers that are set."""
        return self.model_dump(include=set(SAMPLING_NUMBERS), exclude_none=True)

    def rules(self) -> dict[str, object]:
        """The other keys, in a form that two arms can compare."""
        return {"stop": sorted(self.stop or (), key=repr), "generation_config": self.generation_config is not False}


def typed(value: Any) -> Any:
    """A template argument or a field of a prompt has no schema, so its unquoted values get YAML's usual types."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if getattr(value, "plain", False):
        for read in (lambda text: BOOLEANS[text.lower()], whole, number):
            with suppress(KeyError, ValueError):
                return read(value)
    return value


def _chat(value: Any) -> bool | dict[str, Any]:
    if not isinstance(value, dict):
        return TypeAdapter(bool).validate_python(value)
    arguments: dict[str, Any] = typed(value)
    for key, argument in arguments.items():
        if key in ("chat_template", "tokenize", "add_generation_prompt"):
            raise Invalid("this is not an argument of the template", key)
        if isinstance(argument, str) and argument.strip().lower() in ("true", "false", "yes", "no"):
            meant = str(BOOLEANS[argument.strip().lower()]).lower()
            raise Invalid(f"in quotes this is text, which a template takes as true; write {meant}", key)
        if key in THINKING_SWITCHES and not isinstance(argument, bool):
            raise Invalid(f"templates test for the values true and false, and {argument!r} is neither", key)
    return arguments


class Setup(Closed):
    model: ModelSpec | None = None
    """The model to sample from."""
    sae: SaeSpec | None = None
    """The SAE whose features are steered. It also gives the layer."""
    layer: Index | None = None
    """The 0-based block whose output is steered, where there is no SAE."""
    chat: Annotated[bool | dict[str, Any], PlainValidator(_chat, json_schema_input_type=bool | dict)] | None = None
    """Arguments of the chat template, or `false` for raw prompts. Unset, the template is used if there is one."""
    bos: bool | None = None
    """Whether a raw prompt starts with BOS. Unset, the claim's SAE decides by `prepend_bos`, or else the tokenizer."""
    add_special_tokens: bool | None = None
    """Let the tokenizer add its own special tokens, even a second BOS to a chat. `bos` overrides it."""
    prompt_template: Text | None = None
    """Text around each prompt's last message, with `{prompt}` in its place."""
    sampling: SamplingSpec = Field(default_factory=SamplingSpec)
    """Sampling settings, overridden key by key."""
    seed: Index = 0
    """Seeds the samples and the random directions."""
    corpus: CorpusSpec | None = None
    """[The texts](features.md#a-corpus) on which features are measured, in a study or a claim. By default, the
    bundled reference text."""
    _of_claim: "Setup | None" = PrivateAttr(None)  # where a sweep has another SAE than its claim

    @model_validator(mode="after")
    def _template_holds_the_prompt(self) -> Self:
        if self.prompt_template and "{prompt}" not in self.prompt_template:
            raise Invalid("must contain {prompt}", "prompt_template")
        return self

    @classmethod
    def raw(cls, bos: bool | None) -> "Setup":
        """For a fixed text, which takes no template."""
        return cls(chat=False).model_copy(update={"bos": bos})

    def overridden(self, other: "Setup") -> "Setup":
        changes = {name: getattr(other, name) for name in other.given(*Setup.model_fields)}
        if not changes:
            return self
        if "sae" in changes:  # a new SAE brings its own layer
            changes.setdefault("layer", None)
        sampling = self.sampling.model_copy(update=other.sampling.model_dump(exclude_none=True))
        return self.model_copy(update=changes | {"sampling": sampling})

    def within(self, claim: "Setup") -> "Setup":
        """As the setup of one of that claim's sweeps, all of which open a prompt alike, whatever their own SAEs."""
        own = self.model_copy()
        own._of_claim = None if self.sae == claim.sae else claim
        return own

    def with_sae(self, sae: SaeSpec | None) -> "Setup":
        """For another SAE than its own, which brings its layer, and leaves the prompts as they are."""
        return self.model_copy(update={"sae": sae, "layer": None}).within(self._of_claim or self)

    @property
    def without_corpus(self) -> "Setup":
        """For what does not rest on it, so that a change of corpus leaves its lock entry fresh."""
        return self.model_copy(update={"corpus": None}) if self.corpus else self

    @property
    def sae_deciding_bos(self) -> SaeSpec | None:
        """The claim's SAE, unless the setup itself says how a prompt opens."""
        claim = self._of_claim or self
        is_stated = self.prompt_format.chat or self.bos is not None or self.add_special_tokens is not None
        return claim.sae if claim.has_sae and not is_stated else None

    def templated(self, text: str) -> str:
        return (self.prompt_template or "{prompt}").replace("{prompt}", text)

    @property
    def prompt_format(self) -> PromptFormat:
        if isinstance(self.chat, dict):
            return PromptFormat(True, json.dumps(self.chat, sort_keys=True), self.add_special_tokens)
        return PromptFormat(self.chat, add_special_tokens=self.add_special_tokens, bos=None if self.chat else self.bos)

    @property
    def thinks(self) -> bool | None:
        """Whether `chat` switches thinking on or off, if it does either."""
        arguments = self.chat if isinstance(self.chat, dict) else {}
        return next((arguments[key] for key in THINKING_SWITCHES if key in arguments), None)

    @property
    def has_sae(self) -> bool:
        return self.sae is not None
