claim: Eight philosophy-of-mind lemmas mark introspective answers, and split them into pools
source: arXiv:2605.03160v1, sections 3.2 and 5.1
sweeps:
  intro:
    prompts: phase1_intro
    samples: 100
    recorded: [data/pools/pool_A.json, data/pools/pool_B.json]
  control:
    prompts: phase1_control
    samples: 100
checks:
  - reproduces: {name: pool A, metric: cluster8, sweep: intro, values: {0: 1633/2000}, tags: published}
  - reported:
      name: pool sizes
      summary: data/pools/pools_summary.json
      values: {pool_A: 1633, pool_B: 367, pool_C: 1994, pool_C_dropped: 6}
      tags: published
  - reported: {name: twenty candidates, summary: data/pools/analysis.json, values: {candidates: 20}, tags: published}
  - reported:
      name: highest and lowest rates
      summary: data/pools/analysis.json
      path: "candidates/phrase={}/intro_freq"
      values: {experience: 35%, meaning: 25%}
      tags: published
  - cluster:
      name: the cluster
      lemmas: [experience, consciousness, philosophy, existence, reality, meaning, understanding, emotion]
      target: intro
      control: control
      unit: sample
      live_only: true
      coherence: loops
      tags: published

  - rate:
      name: most introspective answers have it on these prompts
      metric: cluster8
      sweep: intro
      above: 50%
      unit: sample
      tags: [robustness, these_prompts]

  - rate:
      name: most introspective answers have it on prompts like them
      metric: cluster8
      sweep: intro
      above: 50%
      tags: [robustness, like_prompts]
