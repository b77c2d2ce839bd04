claim: Feature 1118 fires on cooking, and on nothing else
sweeps:
  texts: {generate: false, prompts: [kitchen, near_misses, unrelated]}
checks:
  - rate: {name: fires on cooking, metric: cooking_fires, prompts: kitchen, above: 80%}
  - rate: {name: silent on unrelated text, metric: cooking_fires, prompts: unrelated, below: 20%}
  - rate:
      name: silent on near misses
      metric: cooking_fires
      prompts: near_misses
      below: 20%
      expect: refuted
      reason: It fires on about half of them, as on soap and compost.
  - separates:
      name: tells cooking from unrelated text
      metric: cooking
      of: {prompts: kitchen}
      from: {prompts: unrelated}
      above: 0.9
  - separates:
      name: tells cooking from near misses
      metric: cooking
      of: {prompts: kitchen}
      from: {prompts: near_misses}
      above: 0.9
      expect: inconclusive
      reason: It is weaker on near misses, but the AUROC is too near 0.9 to tell.
