claim: Joint steering does to control prompts what a single feature does not
source: arXiv:2605.03160v1, section 4.2
sweeps:
  joint:
    features: [29108, 26221, 4405]
    direction_norm: 1.912
    coefficients: [-500, 500]
    prompts: control
    samples: 12
    recorded: data/interventions/joint_suppression.json
  single:
    features: [29108]
    coefficients: [-1000, -500, 500, 1000]
    prompts: control
    samples: 15
    recorded: data/interventions/feat29108_dose.json
checks:
  - reproduces:
      name: cluster4 in single on control
      metric: cluster4
      sweep: single
      prompts: control
      values: {500: 0%}
      tags: published
  - exceeds:
      name: injection at equal coefficient
      metric: cluster4
      of: {sweep: joint, at: 500}
      over: {sweep: single, at: 500}
      unit: sample
      tags: published
  - exceeds:
      name: damage at equal coefficient
      metric: degenerate
      of: {sweep: joint, at: -500}
      over: {sweep: single, at: -500}
      unit: sample
      tags: published

  - exceeds:
      name: injection at equal coefficient by prompt
      metric: cluster4
      of: {sweep: joint, at: 500}
      over: {sweep: single, at: 500}
      tags: robustness
  - exceeds:
      name: damage at equal coefficient by prompt
      metric: degenerate
      of: {sweep: joint, at: -500}
      over: {sweep: single, at: -500}
      tags: robustness
  - exceeds:
      name: injection at equal norm
      metric: cluster4
      of: {sweep: joint, at: 500}
      over: {sweep: single, at: 1000}
      tags: robustness
  - exceeds:
      name: damage at equal norm
      metric: degenerate
      of: {sweep: joint, at: -500}
      over: {sweep: single, at: -1000}
      tags: robustness
      expect: inconclusive
      reason: At equal norm, 29108 alone also degenerates in 30 of 45.
