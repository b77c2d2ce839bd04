claim: Amplifying feature 38565 injects Llama's register into control prompts
source: arXiv:2605.03160v1, Table 2, Appendix D
sweeps:
  dose:
    features: [38565]
    coefficients: [-10, -5, -2, 0, 2, 5, 10]
    prompts: control
    samples: 10
    recorded: data/interventions/llama_feat38565_narrow.json
checks:
  - exceeds:
      name: injection
      metric: cluster
      of: {at: 10}
      over: {at: 0}
      coherence: loops
      unit: sample
      tags: published
  - reproduces:
      name: cluster on control
      metric: cluster
      prompts: control
      values: {-10: 0%, -5: 0%, -2: 0%, 0: 0%, 2: 0%, 5: 0%}
      tags: published

  - reproduces:
      name: cluster on recipe at 10 as printed
      metric: cluster
      prompts: recipe
      values: {10: 100%}
      tags: errata
      expect: refuted
      reason: The data gives 8 of 10. The printed figure comes from matching whole words, not lemmas.
  - reproduces:
      name: cluster on recipe at 10 recomputed
      metric: cluster
      prompts: recipe
      values: {10: 8/10}
      tags: errata
  - reproduces:
      name: cluster on engine at 10 as printed
      metric: cluster
      prompts: engine
      values: {10: 70%}
      tags: errata
      expect: refuted
      reason: The data gives 6 of 10. The printed figure comes from matching whole words, not lemmas.
  - reproduces:
      name: cluster on engine at 10 recomputed
      metric: cluster
      prompts: engine
      values: {10: 6/10}
      tags: errata
  - reproduces:
      name: cluster on tyre at 10 as printed
      metric: cluster
      prompts: tyre
      values: {10: 80%}
      tags: errata
      expect: refuted
      reason: The data gives 5 of 10. The printed figure comes from matching whole words, not lemmas.
  - reproduces:
      name: cluster on tyre at 10 recomputed
      metric: cluster
      prompts: tyre
      values: {10: 5/10}
      tags: errata

  - exceeds:
      name: injection on these prompts
      metric: cluster
      of: {at: 10}
      over: {at: 0}
      unit: sample
      tags: [robustness, these_prompts]
  - exceeds:
      name: injection guarded by incoherent on these prompts
      metric: cluster
      of: {at: 10}
      over: {at: 0}
      coherence: incoherent
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds incoherent text in 19 of 30 samples at +10. The counts are 19 of 30 against 0 of 30.
  - rate:
      name: coherent at 10 on these prompts
      metric: incoherent
      at: 10
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: 19 of 30 samples are incoherent.
  - rate:
      name: coherent at 10 by Appendix H on these prompts
      metric: appendix_h
      at: 10
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]

  - exceeds:
      name: injection on prompts like them
      metric: cluster
      of: {at: 10}
      over: {at: 0}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 19 of 30 against 0 of 30, but three prompts are too few to show a gap on others.
  - exceeds:
      name: injection guarded by incoherent on prompts like them
      metric: cluster
      of: {at: 10}
      over: {at: 0}
      coherence: incoherent
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds incoherent text in 19 of 30 samples at +10. The counts are 19 of 30 against 0 of 30.
  - rate:
      name: coherent at 10 on prompts like them
      metric: incoherent
      at: 10
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: inconclusive
      reason: 19 of 30 samples are incoherent, but three prompts are too few to show on which side of 30% the rate lies
        on others.
  - rate:
      name: coherent at 10 by Appendix H on prompts like them
      metric: appendix_h
      at: 10
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: inconclusive
      reason: Appendix H flags 0 of 30 samples, but three prompts are too few to show on which side of 30% the rate lies
        on others.
