claim: Feature 32 brings up the sea more as the dose rises, until the text breaks down
sweeps:
  dose: {features: [32], coefficients: [-0.2, 0, 0.2, 0.4, 2.5], scale: residual, prompts: everyday, samples: {max: 4}}
checks:
  - monotonic: {name: rises up to 0.4, metric: sea, at: [-0.2, 0, 0.2, 0.4]}
  - breakdown: {name: the fall is a breakdown, metric: sea, at: [0, 0.4, 2.5]}
  - non_monotonic:
      name: the fall is a coherent switch
      metric: sea
      at: [0, 0.4, 2.5]
      tags: rival
      expect: refuted
      reason: The curve is an inverted U, but the samples at 2.5 are token salad.
