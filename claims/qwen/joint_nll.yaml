claim: Joint suppression at -500 has 4.4 times the NLL of the baseline
source: arXiv:2605.03160v1, Table 3, Appendix H
sweeps:
  joint:
    features: [29108, 26221, 4405]
    direction_norm: 1.912
    coefficients: [-1500, -1000, -500, 0, 500, 1000]
    prompts: [intro, control]
    samples: 12
    recorded: data/interventions/joint_suppression_nll.json
checks:
  - reproduces:
      name: nll
      metric: nll
      values: {-1500: 3.29, -1000: 1.04, -500: 1.41, 0: 0.32, 500: 1.84, 1000: 1.33}
      tags: published
  - exceeds:
      name: over three times
      metric: nll
      of: {at: -500}
      over: {at: 0}
      times: 3
      unit: sample
      tags: published

  - exceeds: {name: over three times by prompt, metric: nll, of: {at: -500}, over: {at: 0}, times: 3, tags: robustness}
  - exceeds: {name: over twice by prompt, metric: nll, of: {at: -500}, over: {at: 0}, times: 2, tags: robustness}
  - exceeds:
      name: NLL grows with the damage
      metric: nll
      of: {at: -1000}
      over: {at: -500}
      tags: robustness
      expect: refuted
      reason: NLL is lower at -1000 than at -500, since loops are easy to predict.
