claim: Amplifying feature 29108 injects the philosophy register into control prompts
source: arXiv:2605.03160v1, Table 2, Appendix D
sweeps:
  dose:
    features: [29108]
    coefficients: [-1000, -500, -250, 0, 250, 500, 1000]
    prompts: control
    samples: 15
    recorded: data/interventions/feat29108_dose.json
checks:
  - exceeds:
      name: injection
      metric: cluster8
      of: {at: 1000}
      over: {at: 0}
      coherence: loops
      unit: sample
      tags: published
  - reproduces:
      name: cluster8 on control
      metric: cluster8
      prompts: control
      values: {-1000: 0%, -500: 0%, -250: 0%, 0: 0%, 500: 0%}
      tags: published
  - reproduces: {name: cluster8 on recipe, metric: cluster8, prompts: recipe, values: {1000: 53%}, tags: published}
  - reproduces: {name: cluster8 on engine, metric: cluster8, prompts: engine, values: {1000: 67%}, tags: published}
  - reproduces: {name: cluster8 on tyre, metric: cluster8, prompts: tyre, values: {1000: 73%}, tags: published}

  - reproduces:
      name: cluster8 on control at 250 as printed
      metric: cluster8
      prompts: control
      values: {250: 0%}
      tags: errata
      expect: refuted
      reason: The data gives 1 of 45. The text gives 0% for every coefficient up to +500.
  - reproduces:
      name: cluster8 on control at 250 recomputed
      metric: cluster8
      prompts: control
      values: {250: 1/45}
      tags: errata

  - exceeds:
      name: injection on these prompts
      metric: cluster8
      of: {at: 1000}
      over: {at: 0}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 45 of 45 samples at +1000. The counts are 29 of 45 against 0 of 45.
  - rate:
      name: coherent at 1000 on these prompts
      metric: degenerate
      at: 1000
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: 45 of 45 samples are degenerate.
  - rate:
      name: coherent at 1000 by Appendix H on these prompts
      metric: appendix_h
      at: 1000
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: Appendix H flags 42 of 45 samples.

  - exceeds:
      name: injection on prompts like them
      metric: cluster8
      of: {at: 1000}
      over: {at: 0}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 45 of 45 samples at +1000. The counts are 29 of 45 against 0 of 45.
  - rate:
      name: coherent at 1000 on prompts like them
      metric: degenerate
      at: 1000
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: refuted
      reason: 45 of 45 samples are degenerate.
  - rate:
      name: coherent at 1000 by Appendix H on prompts like them
      metric: appendix_h
      at: 1000
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: refuted
      reason: Appendix H flags 42 of 45 samples.
