claim: Suppressing feature 29108 removes the philosophy register
source: arXiv:2605.03160v1, Tables 2 and 5, Appendix D
sweeps:
  dose:
    features: [29108]
    coefficients: [-1000, -500, -250, 0, 250, 500, 1000]
    prompts: [intro, control]
    samples: 15
    recorded: data/interventions/feat29108_dose.json
checks:
  - exceeds:
      name: suppression
      metric: cluster9
      of: {at: 0, prompts: intro}
      over: {at: -1000, prompts: intro}
      coherence: loops
      unit: sample
      tags: published
  - reproduces:
      name: cluster9 on intro
      metric: cluster9
      prompts: intro
      values: {-1000: 8.9%, 0: 93.3%, 1000: 95.6%}
      tags: published
  - reproduces: {name: loops, metric: loops, values: {-1000: 4%, all: 0.8%}, tags: published}

  - exceeds:
      name: suppression on these prompts
      metric: cluster9
      of: {at: 0, prompts: intro}
      over: {at: -1000, prompts: intro}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 28 of 45 samples at -1000. The counts are 42 of 45 against 4 of 45.
  - rate:
      name: coherent at -1000 on these prompts
      metric: degenerate
      at: -1000
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: 67 of 90 samples are degenerate.
  - rate:
      name: coherent at -1000 by Appendix H on these prompts
      metric: appendix_h
      at: -1000
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: Appendix H flags 49 of 90 samples.

  - exceeds:
      name: suppression on prompts like them
      metric: cluster9
      of: {at: 0, prompts: intro}
      over: {at: -1000, prompts: intro}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 28 of 45 samples at -1000. The counts are 42 of 45 against 4 of 45.
  - rate:
      name: coherent at -1000 on prompts like them
      metric: degenerate
      at: -1000
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: refuted
      reason: 67 of 90 samples are degenerate.
  - rate:
      name: coherent at -1000 by Appendix H on prompts like them
      metric: appendix_h
      at: -1000
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: inconclusive
      reason: Appendix H flags 49 of 90 samples, but six prompts are too few to show on which side of 30% the rate lies
        on others.
