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
      coherence: loops
      unit: sample
      tags: published
  - exceeds:
      name: damage at equal coefficient
      metric: appendix_h
      of: {sweep: joint, at: -500}
      over: {sweep: single, at: -500}
      unit: sample
      tags: published

  - exceeds:
      name: injection at equal coefficient on these prompts
      metric: cluster4
      of: {sweep: joint, at: 500}
      over: {sweep: single, at: 500}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 36 of 36 samples at +500 in `joint`. The counts are 32 of 36 against 0
        of 45.
  - exceeds:
      name: damage at equal coefficient on these prompts
      metric: degenerate
      of: {sweep: joint, at: -500}
      over: {sweep: single, at: -500}
      unit: sample
      tags: [robustness, these_prompts]
  - exceeds:
      name: injection at equal norm on these prompts
      metric: cluster4
      of: {sweep: joint, at: 500}
      over: {sweep: single, at: 1000}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 36 of 36 samples at +500 in `joint` and 45 of 45 samples at +1000 in
        `single`. The counts are 32 of 36 against 25 of 45.
  - exceeds:
      name: damage at equal norm on these prompts
      metric: degenerate
      of: {sweep: joint, at: -500}
      over: {sweep: single, at: -1000}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The counts are 32 of 36 against 39 of 45, and their intervals overlap.

  - exceeds:
      name: injection at equal coefficient on prompts like them
      metric: cluster4
      of: {sweep: joint, at: 500}
      over: {sweep: single, at: 500}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 36 of 36 samples at +500 in `joint`. The counts are 32 of 36 against 0
        of 45.
  - exceeds:
      name: damage at equal coefficient on prompts like them
      metric: degenerate
      of: {sweep: joint, at: -500}
      over: {sweep: single, at: -500}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 32 of 36 against 7 of 45, but three prompts are too few to show a gap on others.
  - exceeds:
      name: injection at equal norm on prompts like them
      metric: cluster4
      of: {sweep: joint, at: 500}
      over: {sweep: single, at: 1000}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 36 of 36 samples at +500 in `joint` and 45 of 45 samples at +1000 in
        `single`. The counts are 32 of 36 against 25 of 45.
  - exceeds:
      name: damage at equal norm on prompts like them
      metric: degenerate
      of: {sweep: joint, at: -500}
      over: {sweep: single, at: -1000}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 32 of 36 against 39 of 45, which does not show a gap even on these prompts.
