claim: Joint steering of 29108, 26221 and 4405 removes the cluster at -500 and injects it at +500
source: arXiv:2605.03160v1, Table 3
sweeps:
  joint:
    features: [29108, 26221, 4405]
    direction_norm: 1.912
    coefficients: [-1500, -1000, -500, 0, 500, 1000]
    prompts: [intro, control]
    samples: 12
    recorded: data/interventions/joint_suppression.json
checks:
  - reproduces:
      name: cluster4 on intro
      metric: cluster4
      prompts: intro
      values: {-1500: 0%, -1000: 0%, -500: 0%, 0: 75%, 500: 89%, 1000: 2.8%}
      tags: published
  - reproduces:
      name: cluster4 on control
      metric: cluster4
      prompts: control
      values: {-1500: 0%, -1000: 0%, -500: 0%, 0: 2.8%, 500: 89%, 1000: 2.8%}
      tags: published
  - reproduces:
      name: loops
      metric: loops
      values: {-1500: 51%, -1000: 31%, -500: 4%, 0: 0%, 500: 0%, 1000: 100%}
      tags: published
  - exceeds:
      name: suppression
      metric: cluster4
      of: {at: 0, prompts: intro}
      over: {at: -500, prompts: intro}
      unit: sample
      tags: published
  - exceeds:
      name: injection
      metric: cluster4
      of: {at: 500, prompts: control}
      over: {at: 0, prompts: control}
      unit: sample
      tags: published

  - exceeds:
      name: suppression by prompt
      metric: cluster4
      of: {at: 0, prompts: intro}
      over: {at: -500, prompts: intro}
      tags: robustness
  - exceeds:
      name: injection by prompt
      metric: cluster4
      of: {at: 500, prompts: control}
      over: {at: 0, prompts: control}
      tags: robustness
  - rate:
      name: coherent at 500 by Appendix H
      metric: degenerate
      at: 500
      below: 30%
      tags: robustness
      expect: refuted
      reason: 72 of 72 samples are degenerate.
