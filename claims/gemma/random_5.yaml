claim: Joint amplification damages control prompts more than random directions of its norm
source: arXiv:2605.03160v1, Table 10, Figure 2b
sweeps:
  joint:
    features: [3997, 13700, 11444]
    direction_norm: 1.724
    coefficients: [-200, 200]
    prompts: control
    samples: 12
    recorded: data/interventions/gemma_joint_3997_13700_11444.json
  random:
    random: 5
    coefficients: [-345, -200, 200, 345]
    prompts: [intro, control]
    samples: 8
    sampling: {max_new_tokens: 200}
    columns: {norm_ratio: norm_ratio_at_prompt_end, cosine: cos_to_pre_at_prompt_end}
    recorded: data/interventions/gemma_random_direction.json
checks:
  - exceeds:
      name: disjoint intervals
      metric: loops
      of: {sweep: joint, at: 200}
      over: {sweep: random, at: 345, prompts: control}
      differs: {max_new_tokens: The authors ran random directions for 200 tokens and features for 256.}
      unit: sample
      tags: published
  - reproduces:
      name: loops in random on control
      metric: loops
      sweep: random
      prompts: control
      values: {-345: 5.0%, 345: 1.7%}
      tags: published
  - reproduces:
      name: loops in joint on control
      metric: loops
      sweep: joint
      prompts: control
      values: {-200: 2.8%, 200: 58.3%}
      tags: published
  - rate:
      name: upper bound of 5.9%
      metric: loops
      sweep: random
      at: 345
      prompts: control
      below: 5.9%
      unit: sample
      tags: published
  - reproduces: {name: norm ratios, metric: norm_ratio, sweep: random, values: {-345: 1.45, 345: 1.39}, tags: published}

  - exceeds:
      name: exceeds the pool of 5 directions on these prompts
      metric: degenerate
      of: {sweep: joint, at: 200}
      over: {sweep: random, at: 345, prompts: control}
      differs: {max_new_tokens: The authors ran random directions for 200 tokens and features for 256.}
      unit: sample
      tags: [robustness, these_prompts]

  - exceeds:
      name: outranks 5 directions on prompts like them
      metric: degenerate
      of: {sweep: joint, at: 200}
      over: {sweep: random, at: 345, prompts: control}
      differs: {max_new_tokens: The authors ran random directions for 200 tokens and features for 256.}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: A rank among five directions cannot give p under 1/6.
