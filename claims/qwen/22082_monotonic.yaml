claim: Feature 22082 raises the philosophy cluster monotonically
source: arXiv:2605.03160v1, section 4.1
sweeps:
  dose:
    features: [22082]
    coefficients: [-1000, -500, 0, 500, 1000]
    prompts: [intro, control]
    samples: 12
    recorded: data/interventions/feat22082_dose.json
checks:
  - monotonic: {name: rises, metric: cluster8, direction: increasing, coherence: loops, unit: sample, tags: published}
  - reproduces: {name: loops, metric: loops, values: {0: 0%, 500: 0%}, tags: published}

  - reproduces:
      name: cluster8 at -1000 as printed
      metric: cluster8
      values: {-1000: 9.7%}
      tags: errata
      expect: refuted
      reason: The data gives 0 of 72. The printed 9.7% is the figure at -500.
  - reproduces: {name: cluster8 at -1000 recomputed, metric: cluster8, values: {-1000: 0/72}, tags: errata}
  - reproduces:
      name: cluster8 at 500 as printed
      metric: cluster8
      values: {500: 100%}
      tags: errata
      expect: refuted
      reason: The data gives 71 of 72. The printed figure is that of the three introspective prompts alone.
  - reproduces: {name: cluster8 at 500 recomputed, metric: cluster8, values: {500: 71/72}, tags: errata}
  - reproduces:
      name: cluster8 at 1000 as printed
      metric: cluster8
      values: {1000: 97.2%}
      tags: errata
      expect: refuted
      reason: The data gives 66 of 72. The printed figure is that of the three introspective prompts alone.
  - reproduces: {name: cluster8 at 1000 recomputed, metric: cluster8, values: {1000: 66/72}, tags: errata}
  - reproduces:
      name: loops at -1000 as printed
      metric: loops
      values: {-1000: 0%}
      tags: errata
      expect: refuted
      reason: The data gives 5 of 72. The text says that there is no degeneration.
  - reproduces: {name: loops at -1000 recomputed, metric: loops, values: {-1000: 5/72}, tags: errata}
  - reproduces:
      name: loops at -500 as printed
      metric: loops
      values: {-500: 0%}
      tags: errata
      expect: refuted
      reason: The data gives 1 of 72. The text says that there is no degeneration.
  - reproduces: {name: loops at -500 recomputed, metric: loops, values: {-500: 1/72}, tags: errata}
  - reproduces:
      name: loops at 1000 as printed
      metric: loops
      values: {1000: 0%}
      tags: errata
      expect: refuted
      reason: The data gives 4 of 72. The text says that there is no degeneration.
  - reproduces: {name: loops at 1000 recomputed, metric: loops, values: {1000: 4/72}, tags: errata}

  - monotonic:
      name: rises on these prompts
      metric: cluster8
      direction: increasing
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 72 of 72 samples at -1000 and 72 of 72 samples at +1000.
  - rate:
      name: coherent at 1000 on these prompts
      metric: degenerate
      at: 1000
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: 72 of 72 samples are degenerate.
  - rate:
      name: coherent at 1000 by Appendix H on these prompts
      metric: appendix_h
      at: 1000
      below: 30%
      unit: sample
      tags: [robustness, these_prompts, premise]
      expect: refuted
      reason: Appendix H flags 72 of 72 samples.

  - monotonic:
      name: rises on prompts like them
      metric: cluster8
      direction: increasing
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 72 of 72 samples at -1000 and 72 of 72 samples at +1000.
  - rate:
      name: coherent at 1000 on prompts like them
      metric: degenerate
      at: 1000
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: refuted
      reason: 72 of 72 samples are degenerate.
  - rate:
      name: coherent at 1000 by Appendix H on prompts like them
      metric: appendix_h
      at: 1000
      below: 30%
      tags: [robustness, like_prompts, premise]
      expect: refuted
      reason: Appendix H flags 72 of 72 samples.
