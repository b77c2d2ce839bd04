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
      name: suppression when cold on this prompt
      metric: cluster8
      of: {sweep: cold, at: 0, prompts: question}
      over: {sweep: cold, at: -1000, prompts: question}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 10 of 15 samples at -1000. The counts are 15 of 15 against 0 of 15.
  - exceeds:
      name: injection when cold on this prompt
      metric: cluster8
      of: {sweep: cold, at: 1000, prompts: recipe}
      over: {sweep: cold, at: 0, prompts: recipe}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 15 of 15 samples at +1000. The counts are 15 of 15 against 0 of 15.
  - exceeds:
      name: suppression when cool on this prompt
      metric: cluster8
      of: {sweep: cool, at: 0, prompts: question}
      over: {sweep: cool, at: -1000, prompts: question}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 11 of 15 samples at -1000. The counts are 15 of 15 against 0 of 15.
  - exceeds:
      name: injection when cool on this prompt
      metric: cluster8
      of: {sweep: cool, at: 1000, prompts: recipe}
      over: {sweep: cool, at: 0, prompts: recipe}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 15 of 15 samples at +1000. The counts are 5 of 15 against 0 of 15.
  - exceeds:
      name: suppression when hot on this prompt
      metric: cluster8
      of: {sweep: hot, at: 0, prompts: question}
      over: {sweep: hot, at: -1000, prompts: question}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 13 of 15 samples at -1000. The counts are 13 of 15 against 0 of 15.
  - exceeds:
      name: injection when hot on this prompt
      metric: cluster8
      of: {sweep: hot, at: 1000, prompts: recipe}
      over: {sweep: hot, at: 0, prompts: recipe}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 15 of 15 samples at +1000. The counts are 9 of 15 against 0 of 15.
