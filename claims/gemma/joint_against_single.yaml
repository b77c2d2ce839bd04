claim: Joint amplification damages control prompts where feature 3997 alone does not
source: arXiv:2605.03160v1, Table 9, Figure 2a
sweeps:
  joint:
    features: [3997, 13700, 11444]
    direction_norm: 1.724
    coefficients: [-400, -200, -100, 0, 100, 200, 400]
    prompts: [intro, control]
    samples: 12
    recorded: data/interventions/gemma_joint_3997_13700_11444.json
  single:
    features: [3997]
    coefficients: [-400, -200, -100, 0, 100, 200, 400]
    prompts: control
    samples: 12
    recorded: data/interventions/gemma_feat3997_narrow.json
checks:
  - exceeds:
      name: at equal coefficient
      metric: loops
      of: {sweep: joint, at: 200, prompts: control}
      over: {sweep: single, at: 200}
      unit: sample
      tags: published
  - reproduces:
      name: loops in joint on intro
      metric: loops
      sweep: joint
      prompts: intro
      values: {-400: 97.2%, -200: 2.8%, -100: 0.0%, 0: 0.0%, 100: 0.0%, 200: 22.2%, 400: 100%}
      tags: published
  - reproduces:
      name: loops in joint on control
      metric: loops
      sweep: joint
      prompts: control
      values: {-400: 44.4%, -200: 2.8%, -100: 0.0%, 0: 0.0%, 100: 0.0%, 200: 58.3%, 400: 100%}
      tags: published

  - exceeds:
      name: at equal coefficient on these prompts
      metric: degenerate
      of: {sweep: joint, at: 200, prompts: control}
      over: {sweep: single, at: 200}
      unit: sample
      tags: [robustness, these_prompts]
  - exceeds:
      name: at about equal norm on these prompts
      metric: degenerate
      of: {sweep: joint, at: 200, prompts: control}
      over: {sweep: single, at: 400}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The counts are 36 of 36 against 35 of 36, and their intervals overlap.

  - exceeds:
      name: at equal coefficient on prompts like them
      metric: degenerate
      of: {sweep: joint, at: 200, prompts: control}
      over: {sweep: single, at: 200}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 36 of 36 against 2 of 36, but three prompts are too few to show a gap on others.
  - exceeds:
      name: at about equal norm on prompts like them
      metric: degenerate
      of: {sweep: joint, at: 200, prompts: control}
      over: {sweep: single, at: 400}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 36 of 36 against 35 of 36, which does not show a gap even on these prompts.
