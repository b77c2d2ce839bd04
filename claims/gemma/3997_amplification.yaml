claim: Amplifying feature 3997 breaks control prompts before it injects the register
source: arXiv:2605.03160v1, Tables 2 and 9
sweeps:
  dose:
    features: [3997]
    coefficients: [-400, -200, -100, 0, 100, 200, 400]
    prompts: control
    samples: 12
    recorded: data/interventions/gemma_feat3997_narrow.json
checks:
  - exceeds: {name: breaks at 400, metric: loops, of: {at: 400}, over: {at: 0}, unit: sample, tags: published}
  - rate:
      name: no injection at 200
      metric: cluster
      at: 200
      below: 30%
      coherence: loops
      unit: sample
      tags: published
  - reproduces:
      name: loops on control
      metric: loops
      prompts: control
      values: {-200: 0.0%, -100: 0.0%, 0: 0.0%, 100: 0.0%, 200: 0.0%, 400: 38.9%}
      tags: published

  - reproduces:
      name: loops on control at -400 as printed
      metric: loops
      prompts: control
      values: {-400: 88.9%}
      tags: errata
      expect: refuted
      reason: The data gives 0 of 36. The printed figure is that of Appendix H with word diversity (32 of 36), unlike
        the rest of the column.
  - reproduces:
      name: loops on control at -400 recomputed
      metric: loops
      prompts: control
      values: {-400: 0/36}
      tags: errata

  - exceeds:
      name: breaks at 400 on these prompts
      metric: degenerate
      of: {at: 400}
      over: {at: 0}
      unit: sample
      tags: [robustness, these_prompts]
  - rate:
      name: no injection at 200 on these prompts
      metric: cluster
      at: 200
      below: 30%
      unit: sample
      tags: [robustness, these_prompts]
  - exceeds:
      name: injection at 400 on these prompts
      metric: cluster
      of: {at: 400}
      over: {at: 0}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 35 of 36 samples at +400. The counts are 6 of 36 against 0 of 36.

  - exceeds:
      name: breaks at 400 on prompts like them
      metric: degenerate
      of: {at: 400}
      over: {at: 0}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 35 of 36 against 0 of 36, but three prompts are too few to show a gap on others.
  - rate:
      name: no injection at 200 on prompts like them
      metric: cluster
      at: 200
      below: 30%
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: None of the 36 samples has the cluster, but three prompts are too few to show a rate below 30% on others.
  - exceeds:
      name: injection at 400 on prompts like them
      metric: cluster
      of: {at: 400}
      over: {at: 0}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 35 of 36 samples at +400. The counts are 6 of 36 against 0 of 36.
