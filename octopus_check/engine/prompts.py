"""A model's tokenizer, as transformers loads it."""

from transformers import AutoTokenizer

from octopus_check.common.errors import explained
from octopus_check.datatypes.models import ModelSource
from octopus_check.datatypes.tokenizer import PromptTokenizer


class TransformersTokenizer(PromptTokenizer):
    def __init__(self, source: ModelSource) -> None:
        with explained(f"cannot load the tokenizer of model {source.name}"):
            backend = AutoTokenizer.from_pretrained(source.folder, trust_remote_code=source.trust_remote_code)
        super().__init__(source.name, backend)
