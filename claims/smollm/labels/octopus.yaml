# See README.md. scripts/write_corpus.py wrote the corpus, which is the model's own replies to 500 prompts.
title: Labels from top contexts, on SmolLM2-135M

corpus: texts.jsonl
