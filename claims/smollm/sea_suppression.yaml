claim: Suppressing feature 32 takes the sea out of answers about the sea
sweeps:
  dose: {features: [32], coefficients: [-0.4, 0], scale: residual, prompts: nautical, samples: {max: 8}}
checks:
  - exceeds: {name: suppresses, metric: sea, of: {at: 0}, over: {at: -0.4}}
