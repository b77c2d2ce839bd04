claim: Each feature alone at -1000 breaks the engine prompt
source: arXiv:2605.03160v1, section 4.2, Appendix I
sweeps:
  only_29108:
    features: [29108]
    coefficients: [-1000]
    prompts: engine
    samples: 15
    recorded: data/interventions/feat29108_dose.json
  only_26221:
    features: [26221]
    coefficients: [-1000]
    prompts: engine
    samples: 15
    recorded: data/interventions/feat26221_dose.json
  only_4405:
    features: [4405]
    coefficients: [-1000]
    prompts: engine
    samples: 15
    recorded: data/interventions/feat4405_dose.json
checks:
  - rate: {name: 29108 by Appendix H, metric: appendix_h, sweep: only_29108, above: 50%, unit: sample, tags: published}
  - rate: {name: 26221 by Appendix H, metric: appendix_h, sweep: only_26221, above: 50%, unit: sample, tags: published}
  - rate: {name: 4405 by Appendix H, metric: appendix_h, sweep: only_4405, above: 50%, unit: sample, tags: published}

  - rate:
      name: 29108 by loops alone on this prompt
      metric: loops
      sweep: only_29108
      above: 50%
      unit: sample
      tags: [robustness, these_prompts, aside]
      expect: refuted
      reason: None of the 15 samples loops by the paper's rule; its word-diversity rule flags most of them.
  - rate:
      name: 26221 by loops alone on this prompt
      metric: loops
      sweep: only_26221
      above: 50%
      unit: sample
      tags: [robustness, these_prompts, aside]
      expect: refuted
      reason: None of the 15 samples loops by the paper's rule; its word-diversity rule flags most of them.
  - rate:
      name: 4405 by loops alone on this prompt
      metric: loops
      sweep: only_4405
      above: 50%
      unit: sample
      tags: [robustness, these_prompts, aside]
      expect: refuted
      reason: None of the 15 samples loops by the paper's rule; its word-diversity rule flags most of them.
