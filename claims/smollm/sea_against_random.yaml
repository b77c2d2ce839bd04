claim: Random directions of the same norm do not bring up the sea
sweeps:
  feature: {features: [32], coefficients: [0.4], scale: residual, prompts: control, samples: 4}
  random: {random: 19, match: feature, prompts: control, samples: 1}
checks:
  - exceeds: {name: outranks them, metric: sea, of: feature, over: random}
  - equivalent: {name: the geometry matches, metric: norm_ratio, of: feature, to: random, within: 0.1}
