claim: Joint suppression exceeds the random-direction CI upper bound
source: arXiv:2605.03160v1, Tables 5 and 8
sweeps:
  joint:
    features: [29108, 26221, 4405]
    direction_norm: 1.912
    coefficients: [-500]
    prompts: [intro, control]
    samples: 12
    recorded: data/interventions/joint_suppression.json
  random:
    random: 50
    coefficients: [-1000]
    prompts: [intro, control]
    samples: 8
    sampling: {max_new_tokens: 200}
    recorded: data/interventions/random_direction_K50_at_c-1000.json
checks:
  - exceeds:
      name: disjoint intervals
      metric: placeholder
      of: joint
      over: random
      differs: {max_new_tokens: The authors ran random directions for 200 tokens and features for 256.}
      unit: sample
      coherence: loops
      tags: published
  - reproduces:
      name: placeholder in random
      metric: placeholder
      sweep: random
      values: {-1000: 0.25%}
      tags: published
  - reproduces: {name: loops in random, metric: loops, sweep: random, values: {-1000: 8.5%}, tags: published}
  - rate:
      name: upper bound of 0.54%
      metric: placeholder
      sweep: random
      below: 0.545%
      unit: sample
      allow_incoherent: It is the paper's printed interval, which counts every sample.
      tags: published
  - rate:
      name: joint interval of 4.8% to 18.7%
      metric: placeholder
      sweep: joint
      above: 4.75%
      below: 18.75%
      unit: sample
      allow_incoherent: It is the paper's printed interval, which counts every sample.
      tags: published

  - exceeds:
      name: exceeds the pool of 50 directions on these prompts
      metric: placeholder
      of: joint
      over: random
      differs: {max_new_tokens: The authors ran random directions for 200 tokens and features for 256.}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 2030 of the control's 2400 samples, so its lack of placeholders shows
        nothing. The counts are 7 of 72 against 6 of 2400.
  - exceeds:
      name: more degenerate than random on these prompts
      metric: degenerate
      of: joint
      over: random
      differs: {max_new_tokens: The authors ran random directions for 200 tokens and features for 256.}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The counts are 67 of 72 against 2030 of 2400, and their intervals overlap.
  - rate:
      name: random directions are coherent on these prompts
      metric: degenerate
      sweep: random
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, aside]
      expect: refuted
      reason: 2030 of 2400 samples are degenerate.
  - rate:
      name: random directions are coherent by Appendix H on these prompts
      metric: appendix_h
      sweep: random
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, aside]
      expect: refuted
      reason: Appendix H flags 1471 of 2400 samples.

  - exceeds:
      name: outranks 50 directions on prompts like them
      metric: placeholder
      of: joint
      over: random
      differs: {max_new_tokens: The authors ran random directions for 200 tokens and features for 256.}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: It passes the rank test (p = 0.039), but six prompts are too few to show a gap of 9.5 points on others.
  - exceeds:
      name: more degenerate than random on prompts like them
      metric: degenerate
      of: joint
      over: random
      differs: {max_new_tokens: The authors ran random directions for 200 tokens and features for 256.}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: With one prompt left out, up to 24 of the 50 random directions are as degenerate.
  - rate:
      name: random directions are coherent on prompts like them
      metric: degenerate
      sweep: random
      below: 30%
      tags: [robustness, like_prompts, aside]
      expect: refuted
      reason: 2030 of 2400 samples are degenerate.
  - rate:
      name: random directions are coherent by Appendix H on prompts like them
      metric: appendix_h
      sweep: random
      below: 30%
      tags: [robustness, like_prompts, aside]
      expect: refuted
      reason: Appendix H flags 1471 of 2400 samples.
