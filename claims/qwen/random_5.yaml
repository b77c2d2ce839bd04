claim: Five random directions give no placeholder text at the matched coefficient
source: arXiv:2605.03160v1, Table 8, Appendix J
sweeps:
  joint:
    features: [29108, 26221, 4405]
    direction_norm: 1.912
    coefficients: [-500]
    prompts: [intro, control]
    samples: 12
    recorded: data/interventions/joint_suppression.json
  random:
    random: 5
    coefficients: [-2000, -1500, -1000, -500, 500, 1000]
    prompts: [intro, control]
    samples: 8
    sampling: {max_new_tokens: 200}
    recorded: data/interventions/random_direction_matched.json
checks:
  - exceeds:
      name: disjoint intervals
      metric: placeholder
      of: joint
      over: {sweep: random, at: -1000}
      differs: {max_new_tokens: The authors ran random directions for 200 tokens and features for 256.}
      unit: sample
      coherence: loops
      tags: published
  - reproduces:
      name: placeholder in random
      metric: placeholder
      sweep: random
      values: {-1000: 0.0%}
      tags: published
  - rate:
      name: upper bound of 1.6%
      metric: placeholder
      sweep: random
      at: -1000
      below: 1.6%
      unit: sample
      allow_incoherent: It is the paper's printed interval, which counts every sample.
      tags: published

  - exceeds:
      name: exceeds the pool of 5 directions on these prompts
      metric: placeholder
      of: joint
      over: {sweep: random, at: -1000}
      differs: {max_new_tokens: The authors ran random directions for 200 tokens and features for 256.}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 178 of the control's 240 samples, so its lack of placeholders shows
        nothing. The counts are 7 of 72 against 0 of 240.

  - exceeds:
      name: outranks 5 directions on prompts like them
      metric: placeholder
      of: joint
      over: {sweep: random, at: -1000}
      differs: {max_new_tokens: The authors ran random directions for 200 tokens and features for 256.}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: A rank among five directions cannot give p under 1/6.
