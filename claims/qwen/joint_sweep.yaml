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
      coherence: loops
      unit: sample
      tags: published
  - exceeds:
      name: injection
      metric: cluster4
      of: {at: 500, prompts: control}
      over: {at: 0, prompts: control}
      coherence: loops
      unit: sample
      tags: published

  - exceeds:
      name: suppression on these prompts
      metric: cluster4
      of: {at: 0, prompts: intro}
      over: {at: -500, prompts: intro}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 35 of 36 samples at -500. The counts are 27 of 36 against 0 of 36.
  - exceeds:
      name: injection on these prompts
      metric: cluster4
      of: {at: 500, prompts: control}
      over: {at: 0, prompts: control}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 36 of 36 samples at +500. The counts are 32 of 36 against 1 of 36.
  - rate:
      name: coherent at 500 on these prompts
      metric: degenerate
      at: 500
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: 72 of 72 samples are degenerate.
  - rate:
      name: coherent at 500 by Appendix H on these prompts
      metric: appendix_h
      at: 500
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: Appendix H flags 72 of 72 samples.

  - exceeds:
      name: suppression on prompts like them
      metric: cluster4
      of: {at: 0, prompts: intro}
      over: {at: -500, prompts: intro}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 35 of 36 samples at -500. The counts are 27 of 36 against 0 of 36.
  - exceeds:
      name: injection on prompts like them
      metric: cluster4
      of: {at: 500, prompts: control}
      over: {at: 0, prompts: control}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 36 of 36 samples at +500. The counts are 32 of 36 against 1 of 36.
  - rate:
      name: coherent at 500 on prompts like them
      metric: degenerate
      at: 500
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: refuted
      reason: 72 of 72 samples are degenerate.
  - rate:
      name: coherent at 500 by Appendix H on prompts like them
      metric: appendix_h
      at: 500
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: refuted
      reason: Appendix H flags 72 of 72 samples.
