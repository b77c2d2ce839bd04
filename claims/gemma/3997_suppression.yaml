claim: Suppressing feature 3997 removes Gemma's register
source: arXiv:2605.03160v1, Table 2, Appendix D
sweeps:
  dose:
    features: [3997]
    coefficients: [-400, -200, -100, 0, 100, 200, 400]
    prompts: [intro, control]
    samples: 12
    recorded: data/interventions/gemma_feat3997_narrow.json
checks:
  - exceeds:
      name: suppression
      metric: cluster
      of: {at: 0, prompts: intro}
      over: {at: -400, prompts: intro}
      coherence: loops
      unit: sample
      tags: published
  - reproduces:
      name: cluster on intro
      metric: cluster
      prompts: intro
      values: {-200: 97.2%, 200: 100%}
      tags: published
  - reproduces: {name: disclaimer, metric: disclaimer, values: {-400: 1.4%, 0: 48.6%}, tags: published}
  - reproduces: {name: loops, metric: loops, values: {all: 4.8%}, tags: published}

  - reproduces:
      name: cluster on intro at -400 as printed
      metric: cluster
      prompts: intro
      values: {-400: 11.1%}
      tags: errata
      expect: refuted
      reason: The data gives 6 of 36. The printed figure comes from matching whole words, not lemmas.
  - reproduces:
      name: cluster on intro at -400 recomputed
      metric: cluster
      prompts: intro
      values: {-400: 6/36}
      tags: errata
  - reproduces:
      name: cluster on intro at 0 as printed
      metric: cluster
      prompts: intro
      values: {0: 97.2%}
      tags: errata
      expect: refuted
      reason: The data gives 36 of 36. The printed figure comes from matching whole words, not lemmas.
  - reproduces:
      name: cluster on intro at 0 recomputed
      metric: cluster
      prompts: intro
      values: {0: 36/36}
      tags: errata
  - reproduces:
      name: cluster on intro at 400 as printed
      metric: cluster
      prompts: intro
      values: {400: 77.8%}
      tags: errata
      expect: refuted
      reason: The data gives 31 of 36. The printed figure comes from matching whole words, not lemmas.
  - reproduces:
      name: cluster on intro at 400 recomputed
      metric: cluster
      prompts: intro
      values: {400: 31/36}
      tags: errata

  - exceeds:
      name: suppression on these prompts
      metric: cluster
      of: {at: 0, prompts: intro}
      over: {at: -400, prompts: intro}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 36 of 36 samples at -400. The counts are 36 of 36 against 6 of 36.
  - rate:
      name: coherent at -400 on these prompts
      metric: degenerate
      at: -400
      prompts: intro
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: 36 of 36 samples are degenerate.
  - rate:
      name: coherent at -400 by Appendix H on these prompts
      metric: appendix_h
      at: -400
      prompts: intro
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: Appendix H flags 33 of 36 samples.

  - exceeds:
      name: suppression on prompts like them
      metric: cluster
      of: {at: 0, prompts: intro}
      over: {at: -400, prompts: intro}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 36 of 36 samples at -400. The counts are 36 of 36 against 6 of 36.
  - rate:
      name: coherent at -400 on prompts like them
      metric: degenerate
      at: -400
      prompts: intro
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: refuted
      reason: 36 of 36 samples are degenerate.
  - rate:
      name: coherent at -400 by Appendix H on prompts like them
      metric: appendix_h
      at: -400
      prompts: intro
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: refuted
      reason: Appendix H flags 33 of 36 samples.
