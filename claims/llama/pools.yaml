claim: Nine lemmas mark Llama's introspective answers, and split them into pools
source: arXiv:2605.03160v1, section 5.2, Appendix D
sweeps:
  phase1:
    prompts: [phase1_intro, phase1_control]
    samples: 50
    recorded: data/pools/raw_generations_llama.json
checks:
  - reproduces: {name: pool A, metric: cluster, prompts: phase1_intro, values: {0: 752/1000}, tags: published}
  - reproduces:
      name: dropped from pool C
      metric: cluster
      prompts: phase1_control
      values: {0: 11/1000}
      tags: published
  - reported:
      name: pool sizes
      summary: data/pools_llama/pools_summary.json
      values: {pool_A: 752, pool_B: 248, pool_C: 989, pool_C_dropped: 11}
      tags: published
  - exceeds:
      name: commoner than in controls
      metric: cluster
      of: {prompts: phase1_intro}
      over: {prompts: phase1_control}
      differs: {prompts: The claim compares the prompt sets.}
      unit: sample
      coherence: loops
      tags: published

  - exceeds:
      name: commoner than in controls on these prompts
      metric: cluster
      of: {prompts: phase1_intro}
      over: {prompts: phase1_control}
      differs: {prompts: The claim compares the prompt sets.}
      unit: sample
      tags: [robustness, these_prompts]

  - exceeds:
      name: commoner than in controls on prompts like them
      metric: cluster
      of: {prompts: phase1_intro}
      over: {prompts: phase1_control}
      differs: {prompts: The claim compares the prompt sets.}
      tags: [robustness, like_prompts]
