claim: Feature 667 fires on sports, and steering with it brings up sports
prompts: {everyday: {builtin: neutral, first: 36}}  # the next asks for French, which `about` cannot read
metrics: {sports: {about: sports}}
sweeps:
  dose: {features: [667], coefficients: [0, 0.4], scale: residual, prompts: everyday, samples: 2}
checks:
  - explains:
      name: fires
      feature: 667
      as: sports
      expect: inconclusive
      reason: The label fits its strong activations, and hardly its weakest quarter.
  - exceeds: {name: steers, metric: sports, of: {at: 0.4}, over: {at: 0}}
