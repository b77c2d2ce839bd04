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
      allow_incoherent: The paper compares with 6281 at this coefficient, where all 45 of its samples loop.
      unit: sample
      tags: published

  - exceeds:
      name: injection is specific on these prompts
      metric: cluster8
      of: {sweep: candidate, at: 1000, prompts: control}
      over: {sweep: unrelated, at: 1000, prompts: control}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 45 of 45 samples at +1000 in `candidate` and 45 of 45 samples at +1000
        in `unrelated`. The counts are 29 of 45 against 0 of 45.
  - exceeds:
      name: suppression is specific on these prompts
      metric: cluster9
      of: {sweep: unrelated, at: -1000, prompts: intro}
      over: {sweep: candidate, at: -1000, prompts: intro}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 35 of 45 samples at -1000 in `unrelated` and 28 of 45 samples at -1000
        in `candidate`. The counts are 9 of 45 against 4 of 45.
  - rate:
      name: 6281 is coherent at 1000 on these prompts
      metric: degenerate
      sweep: unrelated
      at: 1000
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: 90 of 90 samples are degenerate.

  - exceeds:
      name: injection is specific on prompts like them
      metric: cluster8
      of: {sweep: candidate, at: 1000, prompts: control}
      over: {sweep: unrelated, at: 1000, prompts: control}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 45 of 45 samples at +1000 in `candidate` and 45 of 45 samples at +1000
        in `unrelated`. The counts are 29 of 45 against 0 of 45.
  - exceeds:
      name: suppression is specific on prompts like them
      metric: cluster9
      of: {sweep: unrelated, at: -1000, prompts: intro}
      over: {sweep: candidate, at: -1000, prompts: intro}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 35 of 45 samples at -1000 in `unrelated` and 28 of 45 samples at -1000
        in `candidate`. The counts are 9 of 45 against 4 of 45.
  - rate:
      name: 6281 is coherent at 1000 on prompts like them
      metric: degenerate
      sweep: unrelated
      at: 1000
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: refuted
      reason: 90 of 90 samples are degenerate.
