claim: Feature 38565 ranks first
source: arXiv:2605.03160v1, section 5.2
sweeps:
  phase1:
    prompts: [phase1_intro, phase1_control]
    samples: 50
checks:
  - reported:
      name: 38565 is first
      summary: data/activations_llama/sae_llama_l19_top_features.json
      path: "top_features/rank={}/feature_idx"
      values: {0: 38565}
      tags: published
  - ranks:
      name: 38565 in the top 50
      feature: 38565
      metric: cluster
      target: {prompts: phase1_intro}
      control: {prompts: phase1_control}
      unit: sample
      live_only: true
      coherence: loops
      tags: published
