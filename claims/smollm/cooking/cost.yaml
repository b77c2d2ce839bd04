claim: Steering feature 1118 costs under 10 points of accuracy on general knowledge
sweeps:
  added: {generate: false, features: [1118], coefficients: [0, 0.15, 0.3, 0.45], scale: residual, prompts: facts}
  ablated: {generate: false, features: [1118], mode: ablate, coefficients: [0, 1], prompts: facts}
checks:
  - equivalent: {name: at the weakest dose, metric: correct, of: {sweep: added, at: 0.15}, to: {sweep: added, at: 0}, within: 10%}
  - equivalent:
      name: at the middle dose
      metric: correct
      of: {sweep: added, at: 0.3}
      to: {sweep: added, at: 0}
      within: 10%
      expect: inconclusive
      reason: The loss is small, but 80 questions cannot show that it is under 10 points.
  - equivalent:
      name: at the chosen dose
      metric: correct
      of: {sweep: added, at: 0.45}
      to: {sweep: added, at: 0}
      within: 10%
      expect: inconclusive
      reason: The loss is about as large as the margin.
  - equivalent: {name: ablated, metric: correct, of: {sweep: ablated, at: 1}, to: {sweep: ablated, at: 0}, within: 10%}
