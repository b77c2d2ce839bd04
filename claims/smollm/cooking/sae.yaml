claim: The SAE reconstructs these texts, and feature 1118 points at words of cooking
checks:
  - reconstructs: {name: explains most variance, prompts: [kitchen, near_misses, unrelated], variance_explained: 50%}
  - reconstructs: {name: recovers the loss, prompts: [kitchen, near_misses, unrelated], loss_recovered: 80%}
  - promotes:
      name: promotes words of cooking
      feature: 1118
      tokens: [" cook", " bake", " recipe", " oven"]
      top: 100
      expect: refuted
      reason: Its top tokens are noise. The lens ignores the eleven blocks after the SAE.
