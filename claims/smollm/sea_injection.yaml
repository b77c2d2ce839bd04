claim: Feature 32 injects the sea into unrelated answers, which stay coherent
sweeps:
  dose: {features: [32], coefficients: [0, 0.4], scale: residual, prompts: everyday, samples: {max: 4}}
checks:
  - exceeds: {name: injects, metric: sea, of: {at: 0.4}, over: {at: 0}, by: 20%}
  - rate: {name: stays coherent, metric: incoherent, at: 0.4, below: 15%}
  - exceeds: {name: surprises the unsteered model, metric: nll, of: {at: 0.4}, over: {at: 0}}
