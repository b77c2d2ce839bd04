# The case for feature 1118; see README.md. Every sweep reads, and all prompts are model-written.
title: Feature 1118 of SmolLM2-135M, and cooking

chat: false
prompts:
  kitchen: {file: kitchen.csv}  # sentences about cooking, whose last word is the answer
  near_misses: {file: near_misses.txt}  # washing, mixing, heating and rotting, with no food
  unrelated: {file: unrelated.txt}
  choose: {file: choose.csv}  # open sentences, with a word of the kitchen as answer and another as foil
  judge: {file: judge.csv}  # more of the same. Doses are chosen on `choose`, and judged on these
  fresh: {file: fresh.csv}  # more again, written after the verdicts on `judge`
  facts: {file: facts.csv}  # general knowledge
metrics:
  cooking: {activation: 1118}
  cooking_fires: {fires: 1118}
  damaged: {metric: kl, above: 1}
