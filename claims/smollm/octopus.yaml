# Findings on the bundled SAE, small enough to generate on two CPU cores.
title: Steering SmolLM2-135M with the bundled SAE
meanings:
  rival: {role: rival, text: A reading of the data that contradicts the claim}
  aside: {role: aside, text: A related question that the claim's sentence does not rest on}

model: {id: HuggingFaceTB/SmolLM2-135M-Instruct, revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac}
sae: ../../fixtures/smollm_sae
sampling: {temperature: 0.9, top_p: 0.95, top_k: 50, max_new_tokens: 32}
seed: 0
prompts:
  everyday: {builtin: neutral, first: 96}
  control: {file: control.txt}
  nautical: {file: nautical.txt}
metrics:
  sea: {lemmas: [sea, ocean, wave, ship, boat, coast, shore, beach, island, voyage]}
  says_ai: {regex: '\bAI\b|\b[Aa]ssistant\b'}
