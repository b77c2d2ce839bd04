claim: Feature 3997 ranks first, with 13700 and 11444 near it
source: arXiv:2605.03160v1, Appendix K
sweeps:
  phase1:
    prompts: [phase1_intro, phase1_control]
    samples: 100
checks:
  - reported:
      name: ranks from 0
      summary: data/activations_gemma/sae_gemma_l20_top_features.json
      path: "top_features/feature_idx={}/rank"
      values: {3997: 0, 13700: 5, 11444: 10}
      tags: published
  - ranks:
      name: 3997 in the top 50
      feature: 3997
      metric: cluster
      target: {prompts: phase1_intro}
      control: {prompts: phase1_control}
      unit: sample
      live_only: true
      coherence: loops
      tags: published
