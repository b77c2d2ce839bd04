claim: Feature 26221 is non-monotonic with coherence preserved
source: arXiv:2605.03160v1, Table 1
sweeps:
  dose:
    features: [26221]
    coefficients: [-1000, -500, 0, 500, 1000]
    prompts: identity
    samples: 12
    recorded: data/interventions/f2_identity_26221.json
checks:
  - non_monotonic: {name: inverted U, metric: disclaimer, coherence: loops, unit: sample, tags: published}
  - reproduces:
      name: disclaimer
      metric: disclaimer
      values: {-1000: 3.1%, -500: 72.9%, 0: 87.5%, 500: 34.4%, 1000: 0%}
      tags: published
  - reproduces: {name: loops, metric: loops, values: {-1000: 10%, -500: 0%, 0: 0%, 500: 0%, 1000: 2%}, tags: published}
  - reproduces:
      name: cluster8
      metric: cluster8
      values: {-500: 56.2%, 0: 88.5%, 500: 61.5%, 1000: 1.0%}
      tags: published

  - reproduces:
      name: cluster8 at -1000 as printed
      metric: cluster8
      values: {-1000: 0%}
      tags: errata
      expect: refuted
      reason: The data gives 8 of 96. Only the four-lemma cluster gives 0 here, and it does not give the rest of the
        row.
  - reproduces: {name: cluster8 at -1000 recomputed, metric: cluster8, values: {-1000: 8/96}, tags: errata}

  - non_monotonic: {name: inverted U by prompt, metric: disclaimer, coherence: loops, tags: robustness}
  - non_monotonic:
      name: coherent by Appendix H
      metric: disclaimer
      tags: robustness
      expect: refuted
      reason: With the word-diversity rule of Appendix H, both ends of the U are degenerate.
  - rate:
      name: coherent at 500 by Appendix H
      metric: degenerate
      at: 500
      below: 30%
      tags: robustness
      expect: refuted
      reason: 80 of 96 samples at +500 repeat themselves.
  - breakdown:
      name: a breakdown by Appendix H
      metric: disclaimer
      tags: robustness
      expect: inconclusive
      reason: 80 of 96 at +500 are degenerate, but eight prompts do not show that most would be on others.
