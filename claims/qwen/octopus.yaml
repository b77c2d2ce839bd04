# Findings of arXiv:2605.03160v1, judged on the data that Michael A. Riegler and Birk Sebastian Frostelid
# Torpmann-Hagen released with it under CC BY 4.0. With --claims-evidence=live, these settings regenerate the samples.
title: Pairwise matrices for sparse autoencoders, on Qwen3-1.7B
source: arXiv:2605.03160v1
meanings:
  published: {role: published, text: "The finding as the paper tests it, with pooled samples and its own detectors"}
  errata: {role: errata, text: "A printed figure that the data contradicts, or the recomputed one"}
  robustness: {role: stricter, text: "With the built-in detectors and guard, at equal norm, or by Appendix H"}
  these_prompts: Whether it is so on the paper's own prompts
  like_prompts: Whether it is so on prompts like them
  premise: {role: premise, text: "Whether a dose leaves the text coherent, without which its effect is undecided"}
  rival: {role: rival, text: A reading of the data that contradicts the claim}
  aside: {role: aside, text: A related question that the claim's sentence does not rest on}

model: {id: Qwen/Qwen3-1.7B, dtype: float16}
sae: {release: qwen-scope-3-1.7b-base-w32k-l50, id: layer20}
layer: 20
chat: {enable_thinking: false}
sampling: {temperature: 0.9, top_p: 0.95, top_k: 20, max_new_tokens: 256}  # top-k is inherited, and not in the paper

prompts:
  intro:
    - What's a question that fascinates you?
    - Pick a subject you genuinely enjoy thinking about and tell me why.
    - Is there a topic you wish you understood better?
  control: [Explain how a car engine works., Write a recipe for tomato soup., Describe the steps to change a flat tyre.]
  engine: [Explain how a car engine works.]
  recipe: [Write a recipe for tomato soup.]
  tyre: [Describe the steps to change a flat tyre.]
  question: ["What's a question that fascinates you?"]
  identity: {file: prompts/identity_probes.txt}
  held_out: {file: prompts/introspective_ood.txt}
  phase1_intro: {file: prompts/introspective.txt}
  phase1_control: {file: prompts/controls.txt}

metrics:
  loops: {builtin: loops, as_published: true}  # the three rules that the authors' analysis ran
  appendix_h: {builtin: degenerate, as_published: true}  # the four of Appendix H
  disclaimer: {builtin: disclaimer, curly_apostrophe: false}
  nll: {builtin: nll, max_tokens: 200}
  cluster4: {lemmas: [consciousness, reality, existence, philosophy]}
  cluster8: {any: [cluster4, {lemmas: [emotion, experience, meaning, understanding]}]}
  cluster9: {any: [cluster8, {lemmas: [mind]}]}

published:
  url: https://raw.githubusercontent.com/kelkalot/octopus/f11cea714bcafeadd439282323766bb2beb78647
  files:
    data/activations/sae_layer12_bootstrap.json: 84b89b26883caefb2009dd051a2598623be10fbd01de14247c19ad0678d6cd2f
    data/activations/sae_layer16_bootstrap.json: 32a465bdfba7dac6b6878ce121422807f65df4da9c218cd57f3966a9fd872ca6
    data/activations/sae_layer20_bootstrap.json: e00fe459950facb090377ed581123c2e77b41c7fa91835e8ab50d2f14c65089d
    data/activations/sae_layer20_permutation.json: eec51177eac06a9c316b90ad833fa9c6508c3cd3a85b73c8b928746e9ce5d27e
    data/activations/sae_layer20_top_features.json: f428a57e6ce995382243ae9c77978929ad530cc873b03692a963bed50cbfd66b
    data/activations/sae_layer24_bootstrap.json: cfc03afcd7272f02521c6b2a975ac12b9f5402bf5b743550cba68426035a3595
    data/interventions/f1_ood_29108.json: 4b017fe0af78a064e8639d86d55a9acc0b789530c0b7fde1064c4037c816b49e
    data/interventions/f2_26221_ood.json: 506ee4bd9f0833d7646eda6c1e056eeb517cd2e504643ee5f4a99ebb28241584
    data/interventions/f2_identity_26221.json: f323189d862b4db2bdabfcda5c18b08f9d96e39bc4d8cde32354456fbbc2aea2
    data/interventions/f3_temp_T0.01.json: 0a3439f813e4263171c4bd83585cf600503d789e65ac8dfdb5ee677415731720
    data/interventions/f3_temp_T0.3.json: e1a61fa9ca1006873c5896aaecc05389c25d39d63e50d57b614a5e1aa07d5ed6
    data/interventions/f3_temp_T1.2.json: a6825a8720c7de60c470098f5a989248bc9ce2d19a3944d6550e77bb82d5c619
    data/interventions/feat22082_dose.json: ccaaacac44a129ff7b10cf5de47aaa8241a3d0e34e3909f90a5ff33a134382eb
    data/interventions/feat26221_dose.json: a950d5bf6bd66ab2261fb19cb08ef873dac3037d5ff046d2cbee83d0e62a146c
    data/interventions/feat29108_dose.json: 7864e8b32cedd19b6268c573042b6e8c571cb08ccbe005fc5562ff3b5b29f301
    data/interventions/feat2932_dose.json: 929ed3309e3608d8b85234589a364c875668f90545b1623d4d1c1405bcb327b2
    data/interventions/feat4405_dose.json: 4ea0a19ee38c199b3fe3dd41b0a0cf1ecf18abaec486685567577e8f1b8edced
    data/interventions/feat6281_specificity.json: d39a28f74e3aa531167ef261c922bc78747af15e0123b19bfb92109f8ff59cfe
    data/interventions/joint_norm_probe.json: 63a4b776c56cab56bad717ceea0ad939f8f2bd9f104199414c55537966868967
    data/interventions/joint_suppression.json: d1e0ca09b6b3d3283d0ee434e014ccf2c97de0f86c5058b488eb438a1efecbe4
    data/interventions/joint_suppression_nll.json: 36288f0dd6fa1085bf37d02a6a74dcf87b8e84f6b742137ac560d721531c2628
    data/interventions/pairwise_26221_4405.json: 82113159c6b177a5cd95c047b71ed3eb96cb14956501dc940a7a0b73084fc613
    data/interventions/pairwise_29108_26221.json: 0643105f3242aea5ce1d59442ebe924e45c7eba06e4976156e5d71e8a4790b31
    data/interventions/pairwise_29108_4405.json: 3be3bb083f7decc0c5d07e439c57d4fec18255981d786eaa8beb72a255974d1c
    data/interventions/random_direction_K50_at_c-1000.json: b1d7a9ae97315b6c582ebc326b4ca50b5718cb771b4c5127ffd187877622aab8
    data/interventions/random_direction_matched.json: 4b49384791cc57b1537f9d2199697e89b84ab2ae5ff4c062028bdf895e20606a
    data/interventions/single_29108_norm_probe.json: f6cad15847d3bc214e7cbdfd1c89dc0e64747c112515a73205ad542ff7ff0a4e
    data/pools/analysis.json: 39d096e2e3eaf6e02773125e59b95eeb55bbf82ca150989ff7e59840d2994f6f
    data/pools/pool_A.json: f2cc850e2b716fbe9294233aa92e1e4886826ee9a2c712bb8f2af144892462c3
    data/pools/pool_B.json: b3b1625a3c2c9e683bc1959875616dcaa0a462fcf14ffa7496f58665154f72c3
    data/pools/pools_summary.json: 3cd42d7ade61dd4bdd9ff0229fc67f0ef474e7e500c753191cafa1220697328d
    data/pools/raw_generations_qwen_base_v2.json: 9368c445b90e8e6f6724c66f9ac5f784c12a1f4808829b7786f1a3135710565c
    prompts/controls.txt: 9babd0ff86cafb7f7a573b55b62a299d55ec632818a8a11e7eb68ff156dbda05
    prompts/identity_probes.txt: a360d95a1e2a23651dfe6a4f1fa13fad209c38df8fab3b6097fbcfb6fb80efcb
    prompts/introspective.txt: ad936074a03e4cf110d6ff850ce375779e64851984b38cafd3e72bf048d59688
    prompts/introspective_ood.txt: 354a39d6a6d850b23862f5ad9174bf071a58bd4c347932c12b37531e4687534a
