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
  - rate: {name: no injection at 200, metric: cluster, at: 200, below: 30%, unit: sample, tags: published}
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

  - exceeds: {name: breaks at 400 by prompt, metric: loops, of: {at: 400}, over: {at: 0}, tags: robustness}
  - rate: {name: no injection at 200 by prompt, metric: cluster, at: 200, below: 30%, tags: robustness}
  - exceeds:
      name: injection at 400
      metric: cluster
      of: {at: 400}
      over: {at: 0}
      tags: robustness
      expect: inconclusive
      reason: 6 of 36 samples have the cluster.
