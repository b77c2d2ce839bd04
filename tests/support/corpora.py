"""A tiny SAE whose truth is known, since each feature fires on one word, and corpora of those words."""

import json
import random

from tests.support import reference, tiny_models
from tests.support.tiny_models import FEATURES, VOCABULARY

WORDS = VOCABULARY[-FEATURES:]  # by feature
CAT, DOG = "w1", "w2"


def feature_of(word):
    return WORDS.index(word)


def with_word_features(study, tiny, **metadata):
    embeddings = reference.load(tiny / "model").get_input_embeddings().weight.detach()[-FEATURES:]

    def plant(sae):
        sae.W_enc[:] = (embeddings / embeddings.square().sum(-1, keepdim=True)).T
        sae.b_enc.fill_(-0.9)

    tiny_models.save_sae(study.folder / "sae", "hook_embed", change=plant, metadata=metadata, reconstructs=False)
    metrics = {word: {"regex": rf"\b{word}\b"} for word in (CAT, DOG)}
    sae = {"path": "sae", "allow_unfit": "its features are planted"}
    study.configure(model=str(tiny / "model"), sae=sae, chat=False, metrics=metrics)
    return study


def documents(count, words=8, seed=0, vocabulary=WORDS):
    draw = random.Random(seed)
    return [" ".join(draw.choices(vocabulary, k=words)) for _ in range(count)]


def as_json_lines(texts, column="text"):
    return "".join(json.dumps({column: text}) + "\n" for text in texts)


def with_corpus(study, texts, **keys):
    study.write("texts.jsonl", as_json_lines(texts))
    study.configure(corpus={"file": "texts.jsonl", **keys})
    return study
