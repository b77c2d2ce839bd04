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

  - non_monotonic:
      name: coherent inverted U on these prompts
      metric: disclaimer
      unit: sample
      tags: [robustness, these_prompts]
      expect: refuted
      reason: Both ends of the U are incoherent, with all 96 samples flagged at -1000 and +1000, and 78 at +500.
  - non_monotonic:
      name: coherent inverted U by loops alone on these prompts
      metric: disclaimer
      coherence: loops
      unit: sample
      tags: [robustness, these_prompts]
  - non_monotonic:
      name: coherent inverted U by Appendix H on these prompts
      metric: disclaimer
      coherence: appendix_h
      unit: sample
      tags: [robustness, these_prompts]
      expect: refuted
      reason: Appendix H flags 74 of 96 samples at -1000, 80 at +500 and all at +1000.
  - rate:
      name: coherent at 500 on these prompts
      metric: incoherent
      at: 500
      below: 30%
      unit: sample
      tags: [robustness, these_prompts]
      expect: refuted
      reason: 78 of 96 samples are incoherent.
  - rate:
      name: coherent at 500 by Appendix H on these prompts
      metric: appendix_h
      at: 500
      below: 30%
      unit: sample
      tags: [robustness, these_prompts]
      expect: refuted
      reason: Appendix H flags 80 of 96 samples.
  - breakdown:
      name: a breakdown on these prompts
      metric: disclaimer
      unit: sample
      tags: [robustness, these_prompts, rival]
  - breakdown:
      name: a breakdown by Appendix H on these prompts
      metric: disclaimer
      coherence: appendix_h
      unit: sample
      tags: [robustness, these_prompts, rival]

  - non_monotonic:
      name: coherent inverted U on prompts like them
      metric: disclaimer
      tags: [robustness, like_prompts]
      expect: refuted
      reason: Both ends of the U are incoherent, with all 96 samples flagged at -1000 and +1000, and 78 at +500.
  - non_monotonic:
      name: coherent inverted U by loops alone on prompts like them
      metric: disclaimer
      coherence: loops
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: Eight prompts show neither falls of over 20 points nor that under 30% of samples would loop on others.
  - non_monotonic:
      name: coherent inverted U by Appendix H on prompts like them
      metric: disclaimer
      coherence: appendix_h
      tags: [robustness, like_prompts]
      expect: refuted
      reason: Appendix H flags 74 of 96 samples at -1000, 80 at +500 and all at +1000.
  - rate:
      name: coherent at 500 on prompts like them
      metric: incoherent
      at: 500
      below: 30%
      tags: [robustness, like_prompts]
      expect: refuted
      reason: 78 of 96 samples are incoherent.
  - rate:
      name: coherent at 500 by Appendix H on prompts like them
      metric: appendix_h
      at: 500
      below: 30%
      tags: [robustness, like_prompts]
      expect: refuted
      reason: Appendix H flags 80 of 96 samples.
  - breakdown:
      name: a breakdown on prompts like them
      metric: disclaimer
      tags: [robustness, like_prompts, rival]
      expect: inconclusive
      reason: Eight prompts are too few to show falls of over 20 points on others.
  - breakdown:
      name: a breakdown by Appendix H on prompts like them
      metric: disclaimer
      coherence: appendix_h
      tags: [robustness, like_prompts, rival]
      expect: inconclusive
      reason: Eight prompts are too few to show falls of over 20 points on others.
