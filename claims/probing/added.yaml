# Each data set takes the probe with the best validation AUC. The baselines come first, so they win a tie.
# The margin is 0.01, one point of AUC: a smaller mean gain would not repay training an SAE.
claim: SAE probes add nothing to ordinary probes
source: arXiv:2502.16681, the plot for Llama-3.1-8B
sweeps:
  baselines_8:
    recorded:
      - baseline_probes_llama-3.1-8b/normal_settings/layer8_results.csv
    id: dataset
    unit_name: data set
    best: val_auc
  both_8:
    recorded:
      - baseline_probes_llama-3.1-8b/normal_settings/layer8_results.csv
      - {file: sae_probes_llama-3.1-8b/normal_setting/all_metrics.csv, where: {k: [16, 128]}}
    id: dataset
    unit_name: data set
    best: val_auc
  baselines_16:
    recorded:
      - baseline_probes_llama-3.1-8b/normal_settings/layer16_results.csv
    id: dataset
    unit_name: data set
    best: val_auc
  both_16:
    recorded:
      - baseline_probes_llama-3.1-8b/normal_settings/layer16_results.csv
      - {file: sae_probes_llama-3.1-8b/normal_setting/all_metrics.csv, where: {k: [16, 128]}}
    id: dataset
    unit_name: data set
    best: val_auc
  every_k_16:
    recorded:
      - baseline_probes_llama-3.1-8b/normal_settings/layer16_results.csv
      - sae_probes_llama-3.1-8b/normal_setting/all_metrics.csv
    id: dataset
    unit_name: data set
    best: val_auc
checks:
  # The authors' plot takes the baselines of layer 8. Their SAE is at layer 16.
  - equivalent:
      name: within 0.01 of the baselines of layer 8
      metric: auc
      of: both_8
      to: baselines_8
      within: 0.01
      tags: published

  - equivalent:
      name: within 0.01 of the baselines of layer 16
      metric: auc
      of: both_16
      to: baselines_16
      within: 0.01
      tags: robustness
  - equivalent:
      name: within 0.01 at layer 16 with every k
      metric: auc
      of: every_k_16
      to: baselines_16
      within: 0.01
      tags: robustness
      expect: inconclusive
      reason: The gap is -0.003. On a few data sets a probe with k of 512 is best in validation, and loses up to 0.13 in
        the test, so a mean loss of over 0.01 is not ruled out.
  - equivalent:
      name: within 0.01 at layer 16 by the range of AUC alone
      metric: bounded_auc
      of: both_16
      to: baselines_16
      within: 0.01
      tags: robustness
      expect: inconclusive
      reason: With no other assumption, 113 data sets can show no margin below about 3/113, whatever their values.
  - equivalent:
      name: within 0.03 at layer 16 by the range of AUC alone
      metric: bounded_auc
      of: both_16
      to: baselines_16
      within: 0.03
      tags: robustness
