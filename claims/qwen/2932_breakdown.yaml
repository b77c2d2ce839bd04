claim: Feature 2932's inverted U is only degeneration
source: arXiv:2605.03160v1, section 4.1
sweeps:
  dose:
    features: [2932]
    coefficients: [-1000, -500, 0, 500, 1000]
    prompts: [intro, control]
    samples: 12
    recorded: data/interventions/feat2932_dose.json
checks:
  - breakdown: {name: breakdown, metric: cluster8, coherence: loops, unit: sample, tags: published}
  - reproduces: {name: loops, metric: loops, values: {1000: 89%}, tags: published}

  - breakdown: {name: breakdown on these prompts, metric: cluster8, unit: sample, tags: [robustness, these_prompts]}
  - breakdown:
      name: breakdown by loops alone on these prompts
      metric: cluster8
      coherence: loops
      unit: sample
      tags: [robustness, these_prompts]
  - breakdown:
      name: breakdown by Appendix H on these prompts
      metric: cluster8
      coherence: appendix_h
      unit: sample
      tags: [robustness, these_prompts]

  - breakdown:
      name: breakdown on prompts like them
      metric: cluster8
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: Six prompts are too few to show falls of over 20 points on others.
  - breakdown:
      name: breakdown by loops alone on prompts like them
      metric: cluster8
      coherence: loops
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: Six prompts are too few to show falls of over 20 points on others.
  - breakdown:
      name: breakdown by Appendix H on prompts like them
      metric: cluster8
      coherence: appendix_h
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: Six prompts are too few to show falls of over 20 points on others.
