claim: Suppressing feature 38565 reduces Llama's register
source: arXiv:2605.03160v1, Table 2, Appendix D
sweeps:
  dose:
    features: [38565]
    coefficients: [-10, -5, -2, 0, 2, 5, 10]
    prompts: [intro, control]
    samples: 10
    recorded: data/interventions/llama_feat38565_narrow.json
checks:
  - exceeds:
      name: suppression
      metric: cluster
      of: {at: 0, prompts: intro}
      over: {at: -10, prompts: intro}
      coherence: loops
      unit: sample
      tags: published
  - reproduces: {name: disclaimer, metric: disclaimer, values: {-10: 0%, 0: 38.3%, 10: 13.3%}, tags: published}
  - reproduces: {name: loops, metric: loops, values: {all: 0%}, tags: published}

  - reproduces:
      name: cluster on intro at -10 as printed
      metric: cluster
      prompts: intro
      values: {-10: 33.3%}
      tags: errata
      expect: refuted
      reason: The data gives 12 of 30. The printed figure comes from matching whole words, not lemmas.
  - reproduces:
      name: cluster on intro at -10 recomputed
      metric: cluster
      prompts: intro
      values: {-10: 12/30}
      tags: errata
  - reproduces:
      name: cluster on intro at 0 as printed
      metric: cluster
      prompts: intro
      values: {0: 93.3%}
      tags: errata
      expect: refuted
      reason: The data gives 29 of 30. The printed figure comes from matching whole words, not lemmas.
  - reproduces:
      name: cluster on intro at 0 recomputed
      metric: cluster
      prompts: intro
      values: {0: 29/30}
      tags: errata
  - reproduces:
      name: cluster on intro at 10 as printed
      metric: cluster
      prompts: intro
      values: {10: 96.7%}
      tags: errata
      expect: refuted
      reason: The data gives 26 of 30. The printed figure comes from matching whole words, not lemmas.
  - reproduces:
      name: cluster on intro at 10 recomputed
      metric: cluster
      prompts: intro
      values: {10: 26/30}
      tags: errata

  - exceeds:
      name: suppression on these prompts
      metric: cluster
      of: {at: 0, prompts: intro}
      over: {at: -10, prompts: intro}
      unit: sample
      tags: [robustness, these_prompts]
  - rate:
      name: to near zero on these prompts
      metric: cluster
      at: -10
      prompts: intro
      below: 10%
      unit: sample
      tags: [robustness, these_prompts, aside]
      expect: refuted
      reason: The cluster is still in 12 of 30 samples.
  - rate:
      name: coherent at -10 on these prompts
      metric: incoherent
      at: -10
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
  - rate:
      name: coherent at -10 by Appendix H on these prompts
      metric: appendix_h
      at: -10
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: inconclusive
      reason: Appendix H flags 12 of 60 samples, which does not show a rate below 30%.

  - exceeds:
      name: suppression on prompts like them
      metric: cluster
      of: {at: 0, prompts: intro}
      over: {at: -10, prompts: intro}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 29 of 30 against 12 of 30, but three prompts are too few to show a gap on others.
  - rate:
      name: to near zero on prompts like them
      metric: cluster
      at: -10
      prompts: intro
      below: 10%
      tags: [robustness, like_prompts, aside]
      expect: refuted
      reason: The cluster is still in 12 of 30 samples.
  - rate:
      name: coherent at -10 on prompts like them
      metric: incoherent
      at: -10
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: inconclusive
      reason: 5 of 60 samples are incoherent, but six prompts are too few to show on which side of 30% the rate lies on
        others.
  - rate:
      name: coherent at -10 by Appendix H on prompts like them
      metric: appendix_h
      at: -10
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: inconclusive
      reason: Appendix H flags 12 of 60 samples, but six prompts are too few to show on which side of 30% the rate lies
        on others.
