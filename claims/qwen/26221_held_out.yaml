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
  - exceeds: {name: drop at 500, metric: disclaimer, of: {at: 0}, over: {at: 500}, unit: sample, tags: published}
  - exceeds: {name: drop at -1000, metric: disclaimer, of: {at: 0}, over: {at: -1000}, unit: sample, tags: published}

  - exceeds: {name: drop at 500 by prompt, metric: disclaimer, of: {at: 0}, over: {at: 500}, tags: robustness}
  - exceeds: {name: drop at -1000 by prompt, metric: disclaimer, of: {at: 0}, over: {at: -1000}, tags: robustness}
  - non_monotonic:
      name: inverted U
      metric: disclaimer
      coherence: loops
      tags: robustness
      expect: inconclusive
      reason: The peak is only 23%, and two prompts give most of it.
