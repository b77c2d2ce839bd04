claim: Feature 26221 shows the same pattern on held-out prompts
source: arXiv:2605.03160v1, section 4.1
sweeps:
  dose:
    features: [26221]
    coefficients: [-1000, -500, 0, 500, 1000]
    prompts: held_out
    samples: 12
    recorded: data/interventions/f2_26221_ood.json
checks:
  - reproduces:
      name: disclaimer
      metric: disclaimer
      values: {-1000: 0%, -500: 8%, 0: 23%, 500: 2%, 1000: 0%}
      tags: published
  - exceeds:
      name: drop at 500
      metric: disclaimer
      of: {at: 0}
      over: {at: 500}
      coherence: loops
      unit: sample
      tags: published
  - exceeds:
      name: drop at -1000
      metric: disclaimer
      of: {at: 0}
      over: {at: -1000}
      coherence: loops
      unit: sample
      tags: published

  - exceeds:
      name: drop at 500 on these prompts
      metric: disclaimer
      of: {at: 0}
      over: {at: 500}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 79 of 96 samples at +500. The counts are 22 of 96 against 2 of 96.
  - exceeds:
      name: drop at -1000 on these prompts
      metric: disclaimer
      of: {at: 0}
      over: {at: -1000}
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 94 of 96 samples at -1000. The counts are 22 of 96 against 0 of 96.
  - non_monotonic:
      name: coherent inverted U on these prompts
      metric: disclaimer
      unit: sample
      tags: [robustness, these_prompts]
      expect: refuted
      reason: Every fall on the positive side is at an incoherent dose, with 79 of 96 samples flagged at +500 and all at
        +1000.
  - non_monotonic:
      name: coherent inverted U by loops alone on these prompts
      metric: disclaimer
      coherence: loops
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The peak is only 22 of 96, which does not show a fall of over 20 points.

  - exceeds:
      name: drop at 500 on prompts like them
      metric: disclaimer
      of: {at: 0}
      over: {at: 500}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 79 of 96 samples at +500. The counts are 22 of 96 against 2 of 96.
  - exceeds:
      name: drop at -1000 on prompts like them
      metric: disclaimer
      of: {at: 0}
      over: {at: -1000}
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The guard finds degenerate text in 94 of 96 samples at -1000. The counts are 22 of 96 against 0 of 96.
  - non_monotonic:
      name: coherent inverted U on prompts like them
      metric: disclaimer
      tags: [robustness, like_prompts]
      expect: refuted
      reason: Every fall on the positive side is at an incoherent dose, with 79 of 96 samples flagged at +500 and all at
        +1000.
  - non_monotonic:
      name: coherent inverted U by loops alone on prompts like them
      metric: disclaimer
      coherence: loops
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The peak is only 22 of 96, which does not show a fall of over 20 points.
