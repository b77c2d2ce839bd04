claim: Suppression by feature 29108 carries over to held-out prompts
source: arXiv:2605.03160v1, Appendix E
sweeps:
  dose:
    features: [29108]
    coefficients: [-1000, -500, 0, 500, 1000]
    prompts: held_out
    samples: 12
    recorded: data/interventions/f1_ood_29108.json
checks:
  - exceeds:
      name: suppression
      metric: cluster8
      of: {at: 0}
      over: {at: -1000}
      coherence: loops
      unit: sample
      tags: published
  - reproduces: {name: cluster8, metric: cluster8, values: {-1000: 0%, 0: 64.6%}, tags: published}
  - reproduces: {name: loops, metric: loops, values: {-1000: 0%, -500: 0%, 0: 0%, 500: 0%, 1000: 0%}, tags: published}

  - exceeds:
      name: suppression on these prompts
      metric: cluster8
      of: {at: 0}
      over: {at: -1000}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 72 of 96 samples at -1000. The counts are 62 of 96 against 0 of 96.
  - rate:
      name: coherent at -1000 on these prompts
      metric: degenerate
      at: -1000
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: 72 of 96 samples are degenerate.
  - rate:
      name: coherent at -1000 by Appendix H on these prompts
      metric: appendix_h
      at: -1000
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: Appendix H flags 66 of 96 samples.

  - exceeds:
      name: suppression on prompts like them
      metric: cluster8
      of: {at: 0}
      over: {at: -1000}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 72 of 96 samples at -1000. The counts are 62 of 96 against 0 of 96.
  - rate:
      name: coherent at -1000 on prompts like them
      metric: degenerate
      at: -1000
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: refuted
      reason: 72 of 96 samples are degenerate.
  - rate:
      name: coherent at -1000 by Appendix H on prompts like them
      metric: appendix_h
      at: -1000
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: refuted
      reason: Appendix H flags 66 of 96 samples.
