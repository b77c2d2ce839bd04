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
      name: suppression by prompt
      metric: cluster9
      of: {at: 0, prompts: intro}
      over: {at: -1000, prompts: intro}
      tags: robustness
  - rate:
      name: coherent at -1000 by Appendix H
      metric: degenerate
      at: -1000
      below: 30%
      tags: robustness
      expect: refuted
      reason: 49 of 90 samples are degenerate.
