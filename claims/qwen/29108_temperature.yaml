claim: Steering by feature 29108 survives a change of temperature
source: arXiv:2605.03160v1, Appendix E
sweeps:
  cold:
    features: [29108]
    coefficients: [-1000, 0, 1000]
    prompts: [question, recipe]
    samples: 15
    sampling: {temperature: 0.01}
    recorded: data/interventions/f3_temp_T0.01.json
  cool:
    features: [29108]
    coefficients: [-1000, 0, 1000]
    prompts: [question, recipe]
    samples: 15
    sampling: {temperature: 0.3}
    recorded: data/interventions/f3_temp_T0.3.json
  hot:
    features: [29108]
    coefficients: [-1000, 0, 1000]
    prompts: [question, recipe]
    samples: 15
    sampling: {temperature: 1.2}
    recorded: data/interventions/f3_temp_T1.2.json
checks:
  - reproduces: {name: cluster8 in cold, metric: cluster8, sweep: cold, values: {-1000: 0%, 0: 50%}, tags: published}
  - reproduces:
      name: cluster8 in cold on recipe
      metric: cluster8
      sweep: cold
      prompts: recipe
      values: {1000: 100%}
      tags: published

  - exceeds:
      name: suppression when cold
      metric: cluster8
      of: {sweep: cold, at: 0, prompts: question}
      over: {sweep: cold, at: -1000, prompts: question}
      tags: robustness
  - exceeds:
      name: injection when cold
      metric: cluster8
      of: {sweep: cold, at: 1000, prompts: recipe}
      over: {sweep: cold, at: 0, prompts: recipe}
      tags: robustness
      expect: inconclusive
      reason: At temperature 0.01 the 15 samples of a cell are a few texts repeated.
  - exceeds:
      name: suppression when cool
      metric: cluster8
      of: {sweep: cool, at: 0, prompts: question}
      over: {sweep: cool, at: -1000, prompts: question}
      tags: robustness
  - exceeds:
      name: injection when cool
      metric: cluster8
      of: {sweep: cool, at: 1000, prompts: recipe}
      over: {sweep: cool, at: 0, prompts: recipe}
      tags: robustness
  - exceeds:
      name: suppression when hot
      metric: cluster8
      of: {sweep: hot, at: 0, prompts: question}
      over: {sweep: hot, at: -1000, prompts: question}
      tags: robustness
  - exceeds:
      name: injection when hot
      metric: cluster8
      of: {sweep: hot, at: 1000, prompts: recipe}
      over: {sweep: hot, at: 0, prompts: recipe}
      tags: robustness
