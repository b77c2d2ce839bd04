"""Whether some prompts vary their first word by design, so that a claim on them is about that word."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import regex

from octopus_check.claims.prompts.spaces import PromptSet
from octopus_check.claims.prompts.templates import PLACEHOLDER, Template
from octopus_check.core.data.samples import Prompt

# In a script that is written without spaces, each character stands for a word.
WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]|\S+")
REMEDY = "Put words before it with `prompt_template`, or for raw prompts set `bos: true` if the model has a BOS"


def varying_the_first_word(sets: Mapping[str, PromptSet]) -> list[str]:
    """The names of the sets that do, alone or together."""
    alone = [
        name
        for name, each in sets.items()
        if _starts_with_a_slot(each.space.template) or _are_minimal_pairs(each.listed)
    ]
    if not alone and _are_minimal_pairs(prompt for each in sets.values() for prompt in each.listed):
        return list(sets)
    return alone


def _starts_with_a_slot(template: Template | None) -> bool:
    """One whose values are single words, in a template of which a sweep may run too little to show any pair."""
    found = PLACEHOLDER.match(template.pattern.messages[0][1]) if template else None
    if not (template and found and found["slot"]):
        return False
    values = {own if isinstance(own, str) else own[found["column"].lower()] for own in template.slots[found["slot"]]}
    return len(values) > 1 and any(len(WORD.findall(value)) == 1 for value in values)


def _are_minimal_pairs(prompts: Iterable[Prompt]) -> bool:
    """Whether most differ from some other in nothing but their first word."""
    by_rest: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for prompt in prompts:
        first, *rest = WORD.findall(prompt.messages[0][1]) or [""]
        by_rest[tuple(rest)].add(first.casefold())
    paired = sum(len(words) for words in by_rest.values() if len(words) > 1)
    return 2 * paired > sum(map(len, by_rest.values()))
