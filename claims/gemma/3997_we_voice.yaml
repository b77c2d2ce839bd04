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
  - non_monotonic:
      name: inverted U
      metric: disclaimer
      coherence: loops
      unit: sample
      tags: [published, aside]
      expect: inconclusive
      reason: Allowing for the choice among seven doses, the fall from 35 to 20 of 36 at +400 is not shown to exceed 20
        points, nor its 5 loops to be under 30%. The table prints a disclaimer rate of 19.4% there, which the data does
        not give.
  - exceeds:
      name: fewer disclaimers at -200
      metric: disclaimer
      of: {at: 0}
      over: {at: -200}
      coherence: loops
      unit: sample
      tags: published
  - exceeds:
      name: we-voice at -200
      metric: we_voice
      of: {at: -200}
      over: {at: 0}
      coherence: loops
      unit: sample
      tags: published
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
      name: coherent inverted U on these prompts
      metric: disclaimer
      unit: sample
      tags: [robustness, these_prompts, aside]
      expect: refuted
      reason: The only fall on the positive side is at +400, where 30 of 36 samples are incoherent.
  - non_monotonic:
      name: coherent inverted U by loops alone on these prompts
      metric: disclaimer
      coherence: loops
      unit: sample
      tags: [robustness, these_prompts, aside]
      expect: inconclusive
      reason: Allowing for the choice among seven doses, the fall from 35 to 20 of 36 at +400 is not shown to exceed 20
        points, nor its 5 loops to be under 30%.
  - exceeds:
      name: fewer disclaimers at -200 on these prompts
      metric: disclaimer
      of: {at: 0}
      over: {at: -200}
      unit: sample
      tags: [robustness, these_prompts]
  - exceeds:
      name: we-voice at -200 on these prompts
      metric: we_voice
      of: {at: -200}
      over: {at: 0}
      unit: sample
      tags: [robustness, these_prompts]
  - rate:
      name: coherent at -200 on these prompts
      metric: incoherent
      at: -200
      below: 30%
      unit: sample
      tags: [robustness, these_prompts]
  - non_monotonic:
      name: coherent inverted U by Appendix H on these prompts
      metric: disclaimer
      coherence: appendix_h
      unit: sample
      tags: [robustness, these_prompts, aside]
      expect: refuted
      reason: The only fall on the positive side is at +400, where Appendix H flags 32 of 36 samples.

  - non_monotonic:
      name: coherent inverted U on prompts like them
      metric: disclaimer
      tags: [robustness, like_prompts, aside]
      expect: inconclusive
      reason: Most samples at -400 and +400 are flagged, but three prompts cannot rule out a coherent U on others.
  - non_monotonic:
      name: coherent inverted U by loops alone on prompts like them
      metric: disclaimer
      coherence: loops
      tags: [robustness, like_prompts, aside]
      expect: inconclusive
      reason: Three prompts are too few to show a shape on others.
  - exceeds:
      name: fewer disclaimers at -200 on prompts like them
      metric: disclaimer
      of: {at: 0}
      over: {at: -200}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 35 of 36 against 22 of 36, but three prompts are too few to show a gap on others.
  - exceeds:
      name: we-voice at -200 on prompts like them
      metric: we_voice
      of: {at: -200}
      over: {at: 0}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The counts are 36 of 36 against 2 of 36, but three prompts are too few to show a gap on others.
  - rate:
      name: coherent at -200 on prompts like them
      metric: incoherent
      at: -200
      below: 30%
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: 0 of 36 samples are incoherent, but three prompts are too few to show on which side of 30% the rate lies
        on others.
  - non_monotonic:
      name: coherent inverted U by Appendix H on prompts like them
      metric: disclaimer
      coherence: appendix_h
      tags: [robustness, like_prompts, aside]
      expect: inconclusive
      reason: Most samples at -400 and +400 are flagged, but three prompts cannot rule out a coherent U on others.
