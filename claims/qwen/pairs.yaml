claim: Suppressing all three features damages control prompts more than any pair does
source: arXiv:2605.03160v1, Appendix I
sweeps:
  triple:
    features: [29108, 26221, 4405]
    direction_norm: 1.912
    coefficients: [-500]
    prompts: control
    samples: 12
    recorded: data/interventions/joint_suppression.json
  pair_29108_26221:
    features: [29108, 26221]
    coefficients: [-500]
    prompts: control
    samples: 12
    recorded: data/interventions/pairwise_29108_26221.json
  pair_29108_4405:
    features: [29108, 4405]
    coefficients: [-500]
    prompts: control
    samples: 12
    recorded: data/interventions/pairwise_29108_4405.json
  pair_26221_4405:
    features: [26221, 4405]
    coefficients: [-500]
    prompts: control
    samples: 12
    recorded: data/interventions/pairwise_26221_4405.json
checks:
  - exceeds:
      name: more than 29108 and 26221
      metric: appendix_h
      of: triple
      over: pair_29108_26221
      unit: sample
      tags: published
  - exceeds:
      name: more than 29108 and 4405
      metric: appendix_h
      of: triple
      over: pair_29108_4405
      unit: sample
      tags: published
  - exceeds:
      name: more than 26221 and 4405
      metric: appendix_h
      of: triple
      over: pair_26221_4405
      unit: sample
      tags: published

  - exceeds:
      name: more than 29108 and 26221 on these prompts
      metric: degenerate
      of: triple
      over: pair_29108_26221
      unit: sample
      tags: [robustness, these_prompts]
  - rate:
      name: 29108 and 26221 break the engine prompt on this prompt
      metric: degenerate
      sweep: pair_29108_26221
      prompts: engine
      above: 50%
      unit: sample
      tags: [robustness, these_prompts, aside]
      expect: inconclusive
      reason: 9 of 12 samples are degenerate, which does not show a rate above 50%.
  - exceeds:
      name: more than 29108 and 4405 on these prompts
      metric: degenerate
      of: triple
      over: pair_29108_4405
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The counts are 32 of 36 against 31 of 36, and their intervals overlap.
  - rate:
      name: 29108 and 4405 break the engine prompt on this prompt
      metric: degenerate
      sweep: pair_29108_4405
      prompts: engine
      above: 50%
      unit: sample
      tags: [robustness, these_prompts, aside]
  - exceeds:
      name: more than 26221 and 4405 on these prompts
      metric: degenerate
      of: triple
      over: pair_26221_4405
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The counts are 32 of 36 against 26 of 36, and their intervals overlap.
  - rate:
      name: 26221 and 4405 break the engine prompt on this prompt
      metric: degenerate
      sweep: pair_26221_4405
      prompts: engine
      above: 50%
      unit: sample
      tags: [robustness, these_prompts, aside]

  - exceeds:
      name: more than 29108 and 26221 on prompts like them
      metric: degenerate
      of: triple
      over: pair_29108_26221
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 32 of 36 against 20 of 36, but three prompts are too few to show a gap on others.
  - exceeds:
      name: more than 29108 and 4405 on prompts like them
      metric: degenerate
      of: triple
      over: pair_29108_4405
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 32 of 36 against 31 of 36, which does not show a gap even on these prompts.
  - exceeds:
      name: more than 26221 and 4405 on prompts like them
      metric: degenerate
      of: triple
      over: pair_26221_4405
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 32 of 36 against 26 of 36, which does not show a gap even on these prompts.
