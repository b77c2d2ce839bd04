claim: Adding feature 1118 makes the model prefer words of cooking, and more than a difference of means does
sweeps:
  plain: {generate: false, prompts: judge}
  feature: {generate: false, features: [1118], coefficients: [0.15, 0.3, 0.45, 0.6], scale: residual, prompts: [choose, judge]}
  means: {generate: false, vector: {mean_difference: {of: kitchen, over: unrelated}}, match: feature, prompts: [choose, judge]}
checks:
  - exceeds:
      name: beats no steering
      metric: correct
      of: {sweep: feature, prompts: judge, choose: choose}
      over: plain
      by: 20%
      coherence: damaged
      expect: inconclusive
      reason: The chosen dose damages under half of the prompts that chose it, and over half of those judged.
  - exceeds:
      name: beats the difference of means
      metric: correct
      of: {sweep: feature, prompts: judge, choose: choose}
      over: {sweep: means, prompts: judge, choose: choose}
      coherence: damaged
      expect: inconclusive
      reason: At their chosen doses, both damage over half of the judged prompts.
