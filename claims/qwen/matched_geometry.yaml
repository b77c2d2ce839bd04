claim: Single, joint and random perturbations have matched norm ratios and cosines
source: arXiv:2605.03160v1, Tables 4 and 5
sweeps:
  single:
    features: [29108]
    coefficients: [-1000]
    prompts: [intro, control]
    samples: 15
    recorded: data/interventions/feat29108_dose.json
  joint:
    features: [29108, 26221, 4405]
    direction_norm: 1.912
    coefficients: [-500]
    prompts: [intro, control]
    samples: 12
    recorded: data/interventions/joint_suppression.json
  random:
    random: 50
    coefficients: [-1000]
    prompts: [intro, control]
    samples: 8
    sampling: {max_new_tokens: 200}
    columns: {norm_ratio: norm_ratio_at_prompt_end, cosine: cos_to_pre_at_prompt_end}
    recorded: data/interventions/random_direction_K50_at_c-1000.json
checks:
  - reported:
      name: single norm ratio
      summary: data/interventions/single_29108_norm_probe.json
      path: "results/coef={}/mean_norm_ratio"
      values: {-1500: 2.07, -1000: 1.57, -500: 1.17, 0: 1.00, 500: 1.18, 1000: 1.58}
      tags: published
  - reported:
      name: joint norm ratio
      summary: data/interventions/joint_norm_probe.json
      path: "results/coef={}/mean_norm_ratio"
      values: {-1500: 3.56, -1000: 2.48, 0: 1.00, 500: 1.56, 1000: 2.56}
      tags: published
  - reported:
      name: single cosine
      summary: data/interventions/single_29108_norm_probe.json
      path: "results/coef={}/mean_cosine"
      values: {-1500: 0.49, -1000: 0.64, -500: 0.85, 0: 1.00, 500: 0.86, 1000: 0.65}
      tags: published
  - reported:
      name: joint cosine
      summary: data/interventions/joint_norm_probe.json
      path: "results/coef={}/mean_cosine"
      values: {-1500: 0.27, -500: 0.64, 0: 1.00, 500: 0.68, 1000: 0.45}
      tags: published
  - reproduces: {name: random norm ratio, metric: norm_ratio, sweep: random, values: {-1000: 1.56}, tags: published}

  - reported:
      name: joint norm ratio at -500 as printed
      summary: data/interventions/joint_norm_probe.json
      path: "results/coef={}/mean_norm_ratio"
      values: {-500: 1.51}
      tags: errata
      expect: refuted
      reason: The probe gives 1.5049.
  - reported:
      name: joint norm ratio at -500 as released
      summary: data/interventions/joint_norm_probe.json
      path: "results/coef={}/mean_norm_ratio"
      values: {-500: 1.50}
      tags: errata
  - reported:
      name: joint cosine at -1000 as printed
      summary: data/interventions/joint_norm_probe.json
      path: "results/coef={}/mean_cosine"
      values: {-1000: 0.38}
      tags: errata
      expect: refuted
      reason: The probe gives 0.3854.
  - reported:
      name: joint cosine at -1000 as released
      summary: data/interventions/joint_norm_probe.json
      path: "results/coef={}/mean_cosine"
      values: {-1000: 0.39}
      tags: errata
  - reproduces:
      name: random cosine as printed
      metric: cosine
      sweep: random
      values: {-1000: 0.65}
      tags: errata
      expect: refuted
      reason: The recorded values average 0.6447.
  - reproduces: {name: random cosine recomputed, metric: cosine, sweep: random, values: {-1000: 0.64}, tags: errata}

  - mean:
      name: random norm ratio is within 0.1 of the joint probe on these prompts
      metric: norm_ratio
      sweep: random
      above: 1.405
      below: 1.605
      unit: sample
      tags: [robustness, these_prompts]
      expect: inconclusive
      reason: The mean is 1.56, but it is taken over texts of which 2030 of 2400 are degenerate.
  - equivalent:
      name: norm_ratio of joint and random by one estimator on these prompts
      metric: norm_ratio
      of: joint
      to: random
      within: 0.1
      differs: {max_new_tokens: The authors ran random directions for 200 tokens and features for 256.}
      live_only: true
      unit: sample
      tags: [robustness, these_prompts]
  - equivalent:
      name: norm_ratio of joint and single by one estimator on these prompts
      metric: norm_ratio
      of: joint
      to: single
      within: 0.1
      live_only: true
      unit: sample
      tags: [robustness, these_prompts]
  - equivalent:
      name: cosine of joint and random by one estimator on these prompts
      metric: cosine
      of: joint
      to: random
      within: 0.1
      differs: {max_new_tokens: The authors ran random directions for 200 tokens and features for 256.}
      live_only: true
      unit: sample
      tags: [robustness, these_prompts]
  - equivalent:
      name: cosine of joint and single by one estimator on these prompts
      metric: cosine
      of: joint
      to: single
      within: 0.1
      live_only: true
      unit: sample
      tags: [robustness, these_prompts]

  - mean:
      name: random norm ratio is within 0.1 of the joint probe on prompts like them
      metric: norm_ratio
      sweep: random
      above: 1.405
      below: 1.605
      tags: [robustness, like_prompts]
      expect: inconclusive
      reason: The mean is 1.56, but six prompts are too few to bound it so closely on others.
