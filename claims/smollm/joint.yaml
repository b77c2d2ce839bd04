claim: Features 526 (speaking as an AI) and 32 (the sea) each keep their effect when steered together
sweeps:
  both: {features: [526, 32], coefficients: [0.3], scale: residual, prompts: everyday, samples: {max: 4}}
  ai: {features: [526], coefficients: [0.3], scale: residual, prompts: everyday, samples: {max: 4}}
  sea: {features: [32], coefficients: [0.3], scale: residual, prompts: everyday, samples: {max: 4}}
checks:
  - orthogonal: {name: their directions differ, features: [526, 32], below: 0.25}
  - exceeds: {name: 526 adds the AI, metric: says_ai, of: both, over: sea}
  - exceeds: {name: 32 adds the sea, metric: sea, of: both, over: ai}
  - rate:
      name: 526 alone makes most answers speak of AI
      metric: says_ai
      sweep: ai
      above: 50%
      tags: aside
      expect: refuted
      reason: It ranks first on answers that speak of AI, yet steering it has that effect on a minority.
