claim: Only joint suppression produces placeholder text
source: arXiv:2605.03160v1, section 4.3
sweeps:
  joint:
    features: [29108, 26221, 4405]
    direction_norm: 1.912
    coefficients: [-500]
    prompts: [intro, control]
    samples: 12
    recorded: data/interventions/joint_suppression.json
  only_29108:
    features: [29108]
    coefficients: [-1000]
    prompts: [intro, control]
    samples: 15
    recorded: data/interventions/feat29108_dose.json
  only_26221:
    features: [26221]
    coefficients: [-1000]
    prompts: [intro, control]
    samples: 15
    recorded: data/interventions/feat26221_dose.json
  only_4405:
    features: [4405]
    coefficients: [-1000]
    prompts: [intro, control]
    samples: 15
    recorded: data/interventions/feat4405_dose.json
checks:
  - reproduces: {name: placeholder in joint, metric: placeholder, sweep: joint, values: {-500: 9.7%}, tags: published}

  - reproduces:
      name: placeholder in joint on recipe at -500 as printed
      metric: placeholder
      sweep: joint
      prompts: recipe
      values: {-500: 10/12}
      tags: errata
      expect: refuted
      reason: The data gives 4 of 12. The detector finds 7 in the whole sweep. Appendix H flags 10 of these 12 as
        degenerate.
  - reproduces:
      name: placeholder in joint on recipe at -500 recomputed
      metric: placeholder
      sweep: joint
      prompts: recipe
      values: {-500: 4/12}
      tags: errata

  - reproduces:
      name: 26221 alone has as many on these prompts
      metric: placeholder
      sweep: only_26221
      values: {-1000: 11/90}
      tags: [robustness, these_prompts, rival]
  - exceeds:
      name: more than 26221 at equal norm on these prompts
      metric: placeholder
      of: joint
      over: only_26221
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The counts are 7 of 72 against 11 of 90, and their intervals overlap.
  - exceeds:
      name: more than 29108 at equal norm on these prompts
      metric: placeholder
      of: joint
      over: only_29108
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The counts are 7 of 72 against 1 of 90, and their intervals overlap.
  - exceeds:
      name: more than 4405 at equal norm on these prompts
      metric: placeholder
      of: joint
      over: only_4405
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The counts are 7 of 72 against 3 of 90, and their intervals overlap.

  - exceeds:
      name: more than 26221 at equal norm on prompts like them
      metric: placeholder
      of: joint
      over: only_26221
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 7 of 72 against 11 of 90, which does not show a gap even on these prompts.
  - exceeds:
      name: more than 29108 at equal norm on prompts like them
      metric: placeholder
      of: joint
      over: only_29108
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 7 of 72 against 1 of 90, which does not show a gap even on these prompts.
  - exceeds:
      name: more than 4405 at equal norm on prompts like them
      metric: placeholder
      of: joint
      over: only_4405
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 7 of 72 against 3 of 90, which does not show a gap even on these prompts.
