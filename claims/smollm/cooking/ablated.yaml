claim: The model uses feature 1118 to finish sentences about cooking
sweeps:
  ablated: {generate: false, features: [1118], mode: ablate, coefficients: [0, 1], prompts: kitchen}
  others: {generate: false, random_features: 19, match: ablated, prompts: kitchen}
  plain: {generate: false, prompts: kitchen}
  clamped: {generate: false, features: [1118], mode: clamp, coefficients: [0], prompts: kitchen}
checks:
  - exceeds:
      name: clamping to 0 lowers the answer
      metric: answer_logprob
      of: plain
      over: clamped
      by: 0.1
      coherence: damaged
      expect: inconclusive
      reason: The answer falls, but not clearly by as much as 0.1 nats.
  - exceeds:
      name: ablation lowers the answer
      metric: answer_logprob
      of: {sweep: ablated, at: 0}
      over: {sweep: ablated, at: 1}
      by: 0.1
      coherence: damaged
  - exceeds:
      name: more than for other features
      metric: answer_logprob
      of: others
      over: {sweep: ablated, at: 1}
