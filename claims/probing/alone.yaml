# The paper's finding is about adding SAE probes to ordinary ones. These checks ask what they achieve with no baseline
# to fall back on, at the margin of added.yaml.
claim: Alone, SAE probes classify well, but less well than ordinary probes
source: arXiv:2502.16681, the released results for Llama-3.1-8B
sweeps:
  sae:
    recorded:
      - {file: sae_probes_llama-3.1-8b/normal_setting/all_metrics.csv, where: {k: [16, 128]}}
    id: dataset
    unit_name: data set
    best: val_auc
  baselines_8:
    recorded:
      - baseline_probes_llama-3.1-8b/normal_settings/layer8_results.csv
    id: dataset
    unit_name: data set
    best: val_auc
  baselines_16:
    recorded:
      - baseline_probes_llama-3.1-8b/normal_settings/layer16_results.csv
    id: dataset
    unit_name: data set
    best: val_auc
checks:
  - mean: {name: a mean AUC above 0.8, metric: bounded_auc, sweep: sae, above: 0.8, tags: robustness}
  - exceeds:
      name: below the baselines of layer 8
      metric: auc
      of: baselines_8
      over: sae
      tags: robustness
  - exceeds:
      name: over 0.01 below the baselines of layer 8
      metric: auc
      of: baselines_8
      over: sae
      by: 0.01
      tags: robustness
  - exceeds:
      name: below the baselines of layer 16
      metric: auc
      of: baselines_16
      over: sae
      tags: robustness
  - exceeds:
      name: over 0.01 below the baselines of layer 16
      metric: auc
      of: baselines_16
      over: sae
      by: 0.01
      tags: robustness
