claim: The effects of feature 29108 are not those of an unrelated feature, 6281
source: arXiv:2605.03160v1, section 3.4
sweeps:
  candidate:
    features: [29108]
    coefficients: [-1000, 0, 1000]
    prompts: [intro, control]
    samples: 15
    recorded: data/interventions/feat29108_dose.json
  unrelated:
    features: [6281]
    coefficients: [-1000, 0, 1000]
    prompts: [intro, control]
    samples: 15
    recorded: data/interventions/feat6281_specificity.json
checks:
  - exceeds:
      name: injection is specific
      metric: cluster8
      of: {sweep: candidate, at: 1000, prompts: control}
      over: {sweep: unrelated, at: 1000, prompts: control}
      unit: sample
      tags: published

  - exceeds:
      name: injection is specific by prompt
      metric: cluster8
      of: {sweep: candidate, at: 1000, prompts: control}
      over: {sweep: unrelated, at: 1000, prompts: control}
      tags: robustness
  - exceeds:
      name: suppression is specific
      metric: cluster9
      of: {sweep: unrelated, at: -1000, prompts: intro}
      over: {sweep: candidate, at: -1000, prompts: intro}
      tags: robustness
      expect: inconclusive
      reason: Feature 6281 also cuts the cluster, to 9 of 45 against 4 of 45.
  - rate:
      name: 6281 is coherent at 1000
      metric: degenerate
      sweep: unrelated
      at: 1000
      below: 30%
      tags: robustness
      expect: refuted
      reason: 90 of 90 samples are degenerate.
