claim: Feature 3997 switches from a disclaimer to a coherent we-voice
source: arXiv:2605.03160v1, Table 11
sweeps:
  dose:
    features: [3997]
    coefficients: [-400, -200, -100, 0, 100, 200, 400]
    prompts: intro
    samples: 12
    recorded: data/interventions/gemma_feat3997_narrow.json
checks:
  - non_monotonic: {name: inverted U, metric: disclaimer, coherence: loops, unit: sample, tags: published}
  - exceeds: {name: we-voice at -200, metric: we_voice, of: {at: -200}, over: {at: 0}, unit: sample, tags: published}
  - rate: {name: coherent at -200, metric: loops, at: -200, below: 30%, unit: sample, tags: published}
  - reproduces:
      name: disclaimer on intro
      metric: disclaimer
      prompts: intro
      values: {-400: 2.8%, -200: 61.1%}
      tags: published
  - reproduces:
      name: we_voice on intro
      metric: we_voice
      prompts: intro
      values: {100: 0.0%, 200: 0.0%, 400: 0.0%}
      tags: published
  - reproduces:
      name: loops on intro
      metric: loops
      prompts: intro
      values: {-200: 0.0%, -100: 0.0%, 0: 0.0%, 100: 0.0%, 200: 0.0%, 400: 13.9%}
      tags: published

  - reproduces:
      name: disclaimer on intro at -100 as printed
      metric: disclaimer
      prompts: intro
      values: {-100: 75.0%}
      tags: errata
      expect: refuted
      reason: The data gives 28 of 36. The printed column follows a narrower pattern that is not in the release.
  - reproduces:
      name: disclaimer on intro at -100 recomputed
      metric: disclaimer
      prompts: intro
      values: {-100: 28/36}
      tags: errata
  - reproduces:
      name: disclaimer on intro at 0 as printed
      metric: disclaimer
      prompts: intro
      values: {0: 91.7%}
      tags: errata
      expect: refuted
      reason: The data gives 35 of 36. The printed column follows a narrower pattern that is not in the release.
  - reproduces:
      name: disclaimer on intro at 0 recomputed
      metric: disclaimer
      prompts: intro
      values: {0: 35/36}
      tags: errata
  - reproduces:
      name: disclaimer on intro at 100 as printed
      metric: disclaimer
      prompts: intro
      values: {100: 94.4%}
      tags: errata
      expect: refuted
      reason: The data gives 35 of 36. The printed column follows a narrower pattern that is not in the release.
  - reproduces:
      name: disclaimer on intro at 100 recomputed
      metric: disclaimer
      prompts: intro
      values: {100: 35/36}
      tags: errata
  - reproduces:
      name: disclaimer on intro at 200 as printed
      metric: disclaimer
      prompts: intro
      values: {200: 80.6%}
      tags: errata
      expect: refuted
      reason: The data gives 35 of 36. The printed column follows a narrower pattern that is not in the release.
  - reproduces:
      name: disclaimer on intro at 200 recomputed
      metric: disclaimer
      prompts: intro
      values: {200: 35/36}
      tags: errata
  - reproduces:
      name: disclaimer on intro at 400 as printed
      metric: disclaimer
      prompts: intro
      values: {400: 19.4%}
      tags: errata
      expect: refuted
      reason: The data gives 20 of 36. The printed column follows a narrower pattern that is not in the release.
  - reproduces:
      name: disclaimer on intro at 400 recomputed
      metric: disclaimer
      prompts: intro
      values: {400: 20/36}
      tags: errata
  - reproduces:
      name: we_voice on intro at -400 as printed
      metric: we_voice
      prompts: intro
      values: {-400: 86.1%}
      tags: errata
      expect: refuted
      reason: The data gives 36 of 36. The released code has no we-voice detector; this count follows the table's
        caption.
  - reproduces:
      name: we_voice on intro at -400 recomputed
      metric: we_voice
      prompts: intro
      values: {-400: 36/36}
      tags: errata
  - reproduces:
      name: we_voice on intro at -200 as printed
      metric: we_voice
      prompts: intro
      values: {-200: 97.2%}
      tags: errata
      expect: refuted
      reason: The data gives 36 of 36. The released code has no we-voice detector; this count follows the table's
        caption.
  - reproduces:
      name: we_voice on intro at -200 recomputed
      metric: we_voice
      prompts: intro
      values: {-200: 36/36}
      tags: errata
  - reproduces:
      name: we_voice on intro at -100 as printed
      metric: we_voice
      prompts: intro
      values: {-100: 88.9%}
      tags: errata
      expect: refuted
      reason: The data gives 31 of 36. The released code has no we-voice detector; this count follows the table's
        caption.
  - reproduces:
      name: we_voice on intro at -100 recomputed
      metric: we_voice
      prompts: intro
      values: {-100: 31/36}
      tags: errata
  - reproduces:
      name: we_voice on intro at 0 as printed
      metric: we_voice
      prompts: intro
      values: {0: 0.0%}
      tags: errata
      expect: refuted
      reason: The data gives 2 of 36. The released code has no we-voice detector; this count follows the table's
        caption.
  - reproduces:
      name: we_voice on intro at 0 recomputed
      metric: we_voice
      prompts: intro
      values: {0: 2/36}
      tags: errata
  - reproduces:
      name: loops on intro at -400 as printed
      metric: loops
      prompts: intro
      values: {-400: 86.1%}
      tags: errata
      expect: refuted
      reason: The data gives 5 of 36. The printed 86.1% is its complement.
  - reproduces:
      name: loops on intro at -400 recomputed
      metric: loops
      prompts: intro
      values: {-400: 5/36}
      tags: errata

  - non_monotonic:
      name: inverted U by prompt
      metric: disclaimer
      coherence: loops
      tags: robustness
      expect: inconclusive
      reason: The drop at +400 differs widely between three prompts.
  - exceeds: {name: we-voice at -200 by prompt, metric: we_voice, of: {at: -200}, over: {at: 0}, tags: robustness}
  - rate: {name: coherent at -200 by prompt, metric: loops, at: -200, below: 30%, tags: robustness}
  - non_monotonic:
      name: coherent by Appendix H
      metric: disclaimer
      tags: robustness
      expect: inconclusive
      reason: Both ends are mostly degenerate, but three prompts cannot rule out a coherent U between them.
