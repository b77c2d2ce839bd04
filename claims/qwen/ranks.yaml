claim: Feature 29108 ranks first, and the headline features are stable under the bootstrap
source: arXiv:2605.03160v1, Appendices B and E
sweeps:
  phase1:
    prompts: [phase1_intro, phase1_control]
    samples: 100
checks:
  - reported:
      name: 29108 is first
      summary: data/activations/sae_layer20_top_features.json
      path: "top_features/rank={}/feature_idx"
      values: {0: 29108}
      tags: published
  - reported:
      name: inclusion
      summary: data/activations/sae_layer20_bootstrap.json
      path: "headline_features/feature={}/inclusion_rate"
      values: {29108: 100%, 26221: 100%, 4405: 100%, 22082: 100%, 2932: 100%}
      tags: published
  - reported:
      name: rank intervals from
      summary: data/activations/sae_layer20_bootstrap.json
      path: "headline_features/feature={}/rank_ci_low"
      values: {29108: 1, 26221: 8, 4405: 3}
      tags: published
  - reported:
      name: rank intervals to
      summary: data/activations/sae_layer20_bootstrap.json
      path: "headline_features/feature={}/rank_ci_high"
      values: {29108: 2, 26221: 17, 4405: 22}
      tags: published
  - reported:
      name: resamples at layer 20
      summary: data/activations/sae_layer20_bootstrap.json
      values: {n_boot: 500}
      tags: published
  - ranks:
      name: 29108 in the top 50
      feature: 29108
      metric: cluster8
      target: {prompts: phase1_intro}
      control: {prompts: phase1_control}
      unit: sample
      live_only: true
      coherence: loops
      tags: published

  - reported:
      name: headline features as printed
      summary: data/activations/sae_layer20_bootstrap.json
      values: {headline_features: 12}
      tags: errata
      expect: refuted
      reason: The layer-20 file has 10 headline features, all at 100%.
  - reported:
      name: headline features as released
      summary: data/activations/sae_layer20_bootstrap.json
      values: {headline_features: 10}
      tags: errata
  - reported:
      name: resamples at layer 12 as printed
      summary: data/activations/sae_layer12_bootstrap.json
      values: {n_boot: 500}
      tags: errata
      expect: refuted
      reason: The file records 300 resamples.
  - reported:
      name: resamples at layer 12 as released
      summary: data/activations/sae_layer12_bootstrap.json
      values: {n_boot: 300}
      tags: errata
  - reported:
      name: resamples at layer 16 as printed
      summary: data/activations/sae_layer16_bootstrap.json
      values: {n_boot: 500}
      tags: errata
      expect: refuted
      reason: The file records 300 resamples.
  - reported:
      name: resamples at layer 16 as released
      summary: data/activations/sae_layer16_bootstrap.json
      values: {n_boot: 300}
      tags: errata
  - reported:
      name: resamples at layer 24 as printed
      summary: data/activations/sae_layer24_bootstrap.json
      values: {n_boot: 500}
      tags: errata
      expect: refuted
      reason: The file records 300 resamples.
  - reported:
      name: resamples at layer 24 as released
      summary: data/activations/sae_layer24_bootstrap.json
      values: {n_boot: 300}
      tags: errata
