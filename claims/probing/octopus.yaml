# Findings of "Are Sparse Autoencoders Useful? A Case Study in Sparse Probing" (arXiv:2502.16681), by Kantamneni,
# Engels, Rajamanoharan, Tegmark and Nanda, judged on the results for Llama-3.1-8B that they released under the MIT
# licence. Each row of a file is one probe on one of 113 data sets.
title: Are Sparse Autoencoders Useful? A Case Study in Sparse Probing
source: arXiv:2502.16681
meanings:
  published: {role: published, text: The comparison that the authors' plot makes}
  robustness: {role: stricter, text: "Other baselines, every k, fewer assumptions, and SAE probes alone"}

metrics:
  auc: {column: test_auc}
  bounded_auc: {column: test_auc, range: [0, 1]}  # its limits allow any AUC at all on a data set that was not drawn

published:
  url: https://raw.githubusercontent.com/JoshEngels/SAE-Probes/9917d94e8ab568e3686b6d3801fab52cda54b81d/results
  files:
    baseline_probes_llama-3.1-8b/normal_settings/layer8_results.csv: 584bcf0d5ebb83cc9e2edbaae15bcf35dbf2b2a848ad35d04ac1567e67cf9f0a
    baseline_probes_llama-3.1-8b/normal_settings/layer16_results.csv: 81968580d8d20bb2eac261bf9c5de13b4aeef3c605e346971d5484baa59f2114
    sae_probes_llama-3.1-8b/normal_setting/all_metrics.csv: 3ace3414b1977f780212c0ad08a5d18ec7b2f56fb26a9dbfa6bcd5a430d3ca7c
