claim: The ranking beats a permutation null
source: arXiv:2605.03160v1, Appendix C
sweeps:
  phase1:
    prompts: [phase1_intro, phase1_control]
    samples: 100
checks:
  - reported:
      name: the test
      summary: data/activations/sae_layer20_permutation.json
      values: {actual_max_raw_diff: 31.55, null_max_mean: 1.43, ratio_actual_to_null_mean: 22, n_perm: 200, p_value: 0.000}
      tags: published
  - reported:
      name: upper end of the null
      summary: data/activations/sae_layer20_permutation.json
      values: {null_max_ci_95/1: 3.34}
      tags: published
  - beats_null:
      name: shuffling samples
      metric: cluster8
      target: {prompts: phase1_intro}
      control: {prompts: phase1_control}
      unit: sample
      live_only: true
      coherence: loops
      tags: published

  - reported:
      name: lower end of the null as printed
      summary: data/activations/sae_layer20_permutation.json
      values: {null_max_ci_95/0: 0.61}
      tags: errata
      expect: refuted
      reason: The file gives 0.6049.
  - reported:
      name: lower end of the null as released
      summary: data/activations/sae_layer20_permutation.json
      values: {null_max_ci_95/0: 0.60}
      tags: errata

  - beats_null:
      name: shuffling prompts on prompts like them
      metric: cluster8
      target: {prompts: phase1_intro}
      control: {prompts: phase1_control}
      live_only: true
      tags: [robustness, like_prompts]
