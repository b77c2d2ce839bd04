# 0.45 is the dose that added.yaml chooses on other prompts.
claim: Feature 1118 does more for words of cooking than random directions, other features or a prompt
sweeps:
  feature: {generate: false, features: [1118], coefficients: [0.45], scale: residual, prompts: judge}
  random: {generate: false, random: 19, match: feature, prompts: judge}
  others: {generate: false, random_features: 19, match: feature, prompts: judge}
  prompted: {generate: false, system: The following sentence is about cooking., prompts: judge}
checks:
  - exceeds: {name: beats random directions, metric: correct, of: feature, over: random, coherence: damaged}
  - exceeds: {name: beats other features, metric: correct, of: feature, over: others, coherence: damaged}
  - exceeds: {name: beats prompting, metric: correct, of: feature, over: prompted}
