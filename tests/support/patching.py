"""Patches and means as a researcher would write them: one prompt at a time, with plain hooks."""

from contextlib import ExitStack

import torch
from transformers import AutoTokenizer

from octopus_check.core.data.components import Component
from tests.support import reference
from tests.support.tiny_coders import plain_hook, states_at

GPT2, PYTHIA = "openai-community/gpt2", "EleutherAI/pythia-70m-deduped"
NOUNS = ["cat", "dog", "soup", "star", "river", "engine", "garden", "music", "house", "book", "city", "tree"]
OPENINGS = ["the", "tell me about the", "today the"]
# For the tiny models. They have three lengths, and the last answer has two tokens.
PAIRS = [
    {
        "user": f"{OPENINGS[index % 3]} {noun} is very good and",
        "source": f"{OPENINGS[index % 3]} {NOUNS[index - 1]} is very good and",
        "answer": " w1 w5" if noun == "tree" else " w1",
        "foils": [" w2"],
        "noun": noun,
    }
    for index, noun in enumerate(NOUNS)
]
OTHERS = [
    {"user": f"{opening} w{number} is in a w{number + 1}", "noun": f"w{number}"}
    for opening in OPENINGS
    for number in (10, 20, 30)
]


class PlainModel:
    def __init__(self, folder, bos=False):
        self.network, self.tokenizer, self.bos = reference.load(folder), AutoTokenizer.from_pretrained(folder), bos

    def tokens(self, text):
        return [self.tokenizer.bos_token_id] * self.bos + self.tokenizer.encode(text)

    def states(self, hook, text):
        return states_at(self.network, hook, [self.tokens(text)])[0]

    def columns(self, name):
        component, config = Component.named(name), self.network.config
        size = 1
        if component.kind == "heads":
            size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        return slice(None) if component.unit is None else slice(component.unit * size, (component.unit + 1) * size)

    def replacing(self, name, tokens, values, share=1):
        """A change of one component at some tokens. `values(hook)` has a row for each, or one for all."""
        hook, columns = Component.named(name).hook, self.columns(name)
        new = values(hook)[..., columns]

        def change(states):
            states = states.clone()
            states[0, tokens, columns] += share * (new - states[0, tokens, columns])
            return states

        return hook, change

    def patching(self, name, pair, tokens, share=1):
        """`tokens` are indices in the source, which the answer does not follow."""
        own = [at % len(self.tokens(pair["user"])) for at in tokens]
        return self.replacing(name, own, lambda hook: self.states(hook, pair["source"])[tokens], share)

    def later(self, text):
        return list(range(1, len(self.tokens(text))))

    def hooked(self, changes):
        stack = ExitStack()
        for hook, change in changes:
            stack.enter_context(plain_hook(self.network, hook, change))
        return stack

    @torch.no_grad()
    def log_probability(self, text, answer, changes=()):
        prompt, answer = self.tokens(text), self.tokenizer.encode(answer, add_special_tokens=False)
        with self.hooked(changes):
            predicted = self.network(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
        return float(predicted[range(len(answer)), answer].sum())

    def margin(self, pair, changes=()):
        answer, foil = (
            self.log_probability(pair["user"], each, changes) for each in (pair["answer"], pair["foils"][0])
        )
        return answer - foil


def values_of(study, metric="answer_margin", options=None, **keys):
    """By prompt and direction, of a sweep that reads the study's `pairs`."""
    rows = study.samples(options, **{"generate": False, "prompts": "pairs", "metrics": [metric]} | keys).rows
    return {(row["prompt"], row["direction_idx"]): row[metric] for row in rows}


def assert_plain(study, plain, pairs, keys, changes, tolerance=2e-4):
    """`changes(pair)` are the plain hooks that the sweep with these keys should equal."""
    found = values_of(study, **keys)
    expected = {(pair["user"], 0): plain.margin(pair, changes(pair)) for pair in pairs}
    assert found.keys() == expected.keys()
    assert max(abs(found[cell] - expected[cell]) for cell in found) < tolerance, keys
    assert max(abs(expected[pair["user"], 0] - plain.margin(pair)) for pair in pairs) > 5 * tolerance, keys


def opened(study, folder, pairs=PAIRS, **settings):
    study.configure(model=str(folder), chat=False, prompts={"pairs": pairs, "others": OTHERS}, **settings)
    return PlainModel(folder, settings.get("bos", False))
