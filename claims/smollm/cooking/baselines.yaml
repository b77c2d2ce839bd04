# The dose that added.yaml chooses does too much damage. These doses are lower, and are judged on new prompts.
claim: Feature 1118 does more for words of cooking than each baseline
sweeps:
  plain: {generate: false, prompts: fresh}
  feature: {generate: false, features: [1118], coefficients: [0.3], scale: residual, prompts: fresh}
  random: {generate: false, random: 19, match: feature, prompts: fresh}
  others: {generate: false, random_features: 19, match: feature, prompts: fresh}
  prompted: {generate: false, system: The following sentence is about cooking., prompts: fresh}
  # The difference of means does damage at 0.3 already.
  weak: {generate: false, features: [1118], coefficients: [0.15], scale: residual, prompts: fresh}
  means: {generate: false, vector: {mean_difference: {of: kitchen, over: unrelated}}, match: weak, prompts: fresh}
checks:
  - exceeds: {name: beats no steering, metric: correct, of: feature, over: plain, by: 20%, coherence: damaged}
  - exceeds: {name: beats random directions, metric: correct, of: feature, over: random, coherence: damaged}
  - exceeds: {name: beats other features, metric: correct, of: feature, over: others, coherence: damaged}
  - exceeds:
      name: beats prompting
      metric: answer_margin
      of: feature
      over: prompted
      expect: inconclusive
      reason: One sentence of prompt does about as well.
  - exceeds:
      name: beats the difference of means
      metric: answer_margin
      of: weak
      over: means
      coherence: damaged
      expect: refuted
      reason: At the same norm, the difference of means does more.
