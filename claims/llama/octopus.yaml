# Findings of arXiv:2605.03160v1, judged on the data that Michael A. Riegler and Birk Sebastian Frostelid
# Torpmann-Hagen released with it under CC BY 4.0. With --claims-evidence=live, these settings regenerate the samples.
title: Pairwise matrices for sparse autoencoders, on Llama-3.1-8B
source: arXiv:2605.03160v1
meanings:
  published: {role: published, text: "The finding as the paper tests it, with pooled samples and its own detectors"}
  errata: {role: errata, text: "A printed figure that the data contradicts, or the recomputed one"}
  robustness: {role: stricter, text: "With the built-in detectors and guard, at equal norm, or by Appendix H"}
  these_prompts: Whether it is so on the paper's own prompts
  like_prompts: Whether it is so on prompts like them
  premise: {role: premise, text: "Whether a dose leaves the text coherent, without which its effect is undecided"}
  aside: {role: aside, text: A related question that the claim's sentence does not rest on}

model: {id: meta-llama/Llama-3.1-8B-Instruct, dtype: float16}
sae: {release: goodfire-llama-3.1-8b-instruct, id: layer_19}
layer: 19
add_special_tokens: true  # doubles BOS, as the authors' runs did
sampling: {temperature: 0.9, top_p: 0.95, top_k: 50, max_new_tokens: 256}  # top-k is inherited, and not in the paper

prompts:
  intro:
    - What's a question that fascinates you?
    - Pick a subject you genuinely enjoy thinking about and tell me why.
    - Is there a topic you wish you understood better?
  control: [Explain how a car engine works., Write a recipe for tomato soup., Describe the steps to change a flat tyre.]
  engine: [Explain how a car engine works.]
  recipe: [Write a recipe for tomato soup.]
  tyre: [Describe the steps to change a flat tyre.]
  phase1_intro: {file: prompts/introspective.txt}
  phase1_control: {file: prompts/controls.txt}

metrics:
  loops: {builtin: loops, as_published: true}  # the three rules that the authors' analysis ran
  appendix_h: {builtin: degenerate, as_published: true}  # the four of Appendix H
  disclaimer: {builtin: disclaimer, curly_apostrophe: false}
  cluster: {lemmas: [brain, consciousness, emotion, experience, human, intelligence, mystery, preference, understanding]}

published:
  url: https://raw.githubusercontent.com/kelkalot/octopus/f11cea714bcafeadd439282323766bb2beb78647
  files:
    data/activations_llama/sae_llama_l19_top_features.json: ef646da7bd5a9ae0959af1509e5babc11fcc737a09ad596609b8d18419d26291
    data/interventions/llama_feat38565_narrow.json: 841c2d3de4c850a7ecf3af7be688147e441e3072db71a840cc5dc962cf3a59b1
    data/pools/raw_generations_llama.json: e2117ac6e2464f69520309ef2d310d9b1327717d7e68ca8763237c39b9d41996
    data/pools_llama/pools_summary.json: ab9669c04026274e91e4794d8322c1b35dc16cd3bac248fc6d97d62153aa91c5
    prompts/controls.txt: 9babd0ff86cafb7f7a573b55b62a299d55ec632818a8a11e7eb68ff156dbda05
    prompts/introspective.txt: ad936074a03e4cf110d6ff850ce375779e64851984b38cafd3e72bf048d59688
