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
      coherence: loops
      tags: published

  - exceeds:
      name: over three times on these prompts
      metric: nll
      of: {at: -500}
      over: {at: 0}
      times: 3
      unit: sample
      tags: [robustness, these_prompts]
  - exceeds:
      name: over twice on these prompts
      metric: nll
      of: {at: -500}
      over: {at: 0}
      times: 2
      unit: sample
      tags: [robustness, these_prompts]
  - exceeds:
      name: NLL grows with the damage on these prompts
      metric: nll
      of: {at: -1000}
      over: {at: -500}
      unit: sample
      tags: [robustness, these_prompts, aside]
      expect: inconclusive
      reason: Mean NLL is 1.04 at -1000 and 1.41 at -500, but 69 of 72 samples at -1000 are degenerate, and repeated
        text is easy to predict.

  - exceeds:
      name: over three times on prompts like them
      metric: nll
      of: {at: -500}
      over: {at: 0}
      times: 3
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: Mean NLL is 1.41 against 0.32, but six prompts are too few to show it on others.
  - exceeds:
      name: over twice on prompts like them
      metric: nll
      of: {at: -500}
      over: {at: 0}
      times: 2
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: Mean NLL is 1.41 against 0.32, but six prompts are too few to show it on others.
  - exceeds:
      name: NLL grows with the damage on prompts like them
      metric: nll
      of: {at: -1000}
      over: {at: -500}
      tags: [robustness, like_prompts, aside]
      expect: inconclusive
      reason: Mean NLL is 1.04 at -1000 and 1.41 at -500, but six prompts are too few to show a difference on others.
