claim: Most of the SAE's features ignore cooking, and can be added at their largest activation without harm
sweeps:
  read: {generate: false, each_feature: {sample: 100}, prompts: kitchen}
  added: {generate: false, each_feature: {sample: 30}, coefficients: [1], scale: activation, prompts: choose}
checks:
  - rate: {name: most seldom fire on cooking, metric: fires, sweep: read, below: 25%, share_of_features: 50%}
  - rate: {name: most do no damage, metric: damaged, sweep: added, below: 50%, share_of_features: 50%}
