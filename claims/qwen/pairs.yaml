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
      metric: degenerate
      of: triple
      over: pair_29108_26221
      unit: sample
      tags: published
  - exceeds:
      name: more than 29108 and 4405
      metric: degenerate
      of: triple
      over: pair_29108_4405
      unit: sample
      tags: published
  - exceeds:
      name: more than 26221 and 4405
      metric: degenerate
      of: triple
      over: pair_26221_4405
      unit: sample
      tags: published

  - exceeds:
      name: more than 29108 and 26221 by prompt
      metric: degenerate
      of: triple
      over: pair_29108_26221
      tags: robustness
  - rate:
      name: 29108 and 26221 break the engine prompt
      metric: degenerate
      sweep: pair_29108_26221
      prompts: engine
      above: 50%
      tags: robustness
      expect: inconclusive
      reason: 4 of 12 samples are degenerate.
  - exceeds:
      name: more than 29108 and 4405 by prompt
      metric: degenerate
      of: triple
      over: pair_29108_4405
      tags: robustness
  - rate:
      name: 29108 and 4405 break the engine prompt
      metric: degenerate
      sweep: pair_29108_4405
      prompts: engine
      above: 50%
      tags: robustness
      expect: inconclusive
      reason: 7 of 12 samples are degenerate.
  - exceeds:
      name: more than 26221 and 4405 by prompt
      metric: degenerate
      of: triple
      over: pair_26221_4405
      tags: robustness
  - rate:
      name: 26221 and 4405 break the engine prompt
      metric: degenerate
      sweep: pair_26221_4405
      prompts: engine
      above: 50%
      tags: robustness
      expect: refuted
      reason: 2 of 12 samples are degenerate.
