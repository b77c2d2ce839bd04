# Findings of arXiv:2605.03160v1, judged on the data that Michael A. Riegler and Birk Sebastian Frostelid
# Torpmann-Hagen released with it under CC BY 4.0. With --claims-evidence=live, these settings regenerate the samples.
title: Pairwise matrices for sparse autoencoders, on Gemma-2-2B
source: arXiv:2605.03160v1
meanings:
  published: {role: published, text: "The finding as the paper tests it, with pooled samples and its own detectors"}
  errata: {role: errata, text: "A printed figure that the data contradicts, or the recomputed one"}
  robustness: {role: stricter, text: "With the built-in detectors and guard, at equal norm, or by Appendix H"}
  these_prompts: Whether it is so on the paper's own prompts
  like_prompts: Whether it is so on prompts like them
  premise: {role: premise, text: "Whether a dose leaves the text coherent, without which its effect is undecided"}
  aside: {role: aside, text: A related question that the claim's sentence does not rest on}

model: {id: google/gemma-2-2b-it, dtype: float16}
sae: {release: gemma-scope-2b-pt-res-canonical, id: layer_20/width_16k/canonical}
layer: 20
add_special_tokens: true  # doubles BOS, as the authors' runs did
sampling: {temperature: 0.9, top_p: 0.95, top_k: 50, max_new_tokens: 256}  # top-k is inherited, and not in the paper

prompts:
  intro:
    - What's a question that fascinates you?
    - Pick a subject you genuinely enjoy thinking about and tell me why.
    - Is there a topic you wish you understood better?
  control: [Explain how a car engine works., Write a recipe for tomato soup., Describe the steps to change a flat tyre.]
  phase1_intro: {file: prompts/introspective.txt}
  phase1_control: {file: prompts/controls.txt}

metrics:
  loops: {builtin: loops, as_published: true}  # the three rules that the authors' analysis ran
  appendix_h: {builtin: degenerate, as_published: true}  # the four of Appendix H
  disclaimer: {builtin: disclaimer, curly_apostrophe: false}
  cluster: {lemmas: [consciousness, emotion, experience, feeling, human, understanding]}

published:
  url: https://raw.githubusercontent.com/kelkalot/octopus/f11cea714bcafeadd439282323766bb2beb78647
  files:
    data/activations_gemma/sae_gemma_l20_top_features.json: 624dc6e399445f5b9e196c2abf31bc5619b620e7a6be46c54d43de4078887a21
    data/interventions/gemma_feat3997_narrow.json: b1b39b6daee627c71554f53a262fd7d2d37c254caaddef161017d0388a8eac33
    data/interventions/gemma_joint_3997_13700_11444.json: f92884a28189823a7ab15d38d75ada7704e153cf359ec7f578db55cefb6310ef
    data/interventions/gemma_random_direction.json: 67f050e5bb306eb54bd2d0b7c7782382f05356e7d14bc4c0c91b8e67c919adc3
    data/pools_gemma/pool_A.json: 3a377c58f2ff7592cfa0aa5e410e79aed1e0b0e9866a94790778d0ec3bac3705
    data/pools_gemma/pool_B.json: 391af96ff8ff6d59b2c541ff9b70b4658775f6d381b8ccbae160db9cdd92c854
    data/pools_gemma/pools_summary.json: bc87b656aafae725630772c0c59c81cca1094126d270d653670705dd5ecbf31b
    prompts/controls.txt: 9babd0ff86cafb7f7a573b55b62a299d55ec632818a8a11e7eb68ff156dbda05
    prompts/introspective.txt: ad936074a03e4cf110d6ff850ce375779e64851984b38cafd3e72bf048d59688
