claim: Six lemmas mark Gemma's introspective answers
source: arXiv:2605.03160v1, section 5.2, Appendix D
sweeps:
  intro:
    prompts: phase1_intro
    samples: 100
    recorded: [data/pools_gemma/pool_A.json, data/pools_gemma/pool_B.json]
checks:
  - reproduces: {name: pool A, metric: cluster, values: {0: 1953/2000}, tags: published}
  - reported:
      name: pool sizes
      summary: data/pools_gemma/pools_summary.json
      values: {pool_A: 1953, pool_B: 47, pool_C: 1901, pool_C_dropped: 99}
      tags: published

  - rate:
      name: most introspective answers have it on these prompts
      metric: cluster
      above: 50%
      unit: sample
      tags: [robustness, these_prompts]

  - rate:
      name: most introspective answers have it on prompts like them
      metric: cluster
      above: 50%
      tags: [robustness, like_prompts]
