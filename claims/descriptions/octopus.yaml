# Findings of "Enhancing Automated Interpretability with Output-Centric Feature Descriptions" (arXiv:2501.08319), by
# Gur-Arieh, Mayan, Agassy, Geiger and Geva, judged on the results that they released. Each row of a file is an SAE
# feature, with a model-labelled verdict on each method's description of it.
title: Enhancing Automated Interpretability with Output-Centric Feature Descriptions
source: arXiv:2501.08319
meanings:
  published: {role: published, text: A rate that the paper prints}
  robustness: {role: stricter, text: "A finding tested feature by feature, with one error rate for all its checks"}

metrics:
  # The input test: the description predicts what activates the feature.
  maxact_input: {column: MaxAct Input Success, kind: rate}
  vocabproj_input: {column: VocabProj Input Success, kind: rate}
  tokenchange_input: {column: TokenChange Input Success, kind: rate}
  raw_vp_ma_input: {column: Ensemble Raw (VP+MA) Input Success, kind: rate}
  raw_ma_tc_input: {column: Ensemble Raw (MA+TC) Input Success, kind: rate}
  raw_vp_tc_input: {column: Ensemble Raw (VP+TC) Input Success, kind: rate}
  raw_all_input: {column: Ensemble Raw (All) Input Success, kind: rate}
  concat_all_input: {column: Ensemble Concat (All) Input Success, kind: rate}
  # The output test: given the description, a judge picks the feature's steered text out of three.
  maxact_output: {column: MaxAct Output Success, kind: rate}
  vocabproj_output: {column: VocabProj Output Success, kind: rate}
  tokenchange_output: {column: TokenChange Output Success, kind: rate}
  raw_vp_ma_output: {column: Ensemble Raw (VP+MA) Output Success, kind: rate}
  raw_ma_tc_output: {column: Ensemble Raw (MA+TC) Output Success, kind: rate}
  raw_vp_tc_output: {column: Ensemble Raw (VP+TC) Output Success, kind: rate}
  raw_all_output: {column: Ensemble Raw (All) Output Success, kind: rate}
  concat_all_output: {column: Ensemble Concat (All) Output Success, kind: rate}

published:
  url: https://raw.githubusercontent.com/yoavgur/Feature-Descriptions/eb6ed5fceaa80c2985ceba3340a7e02f0942d4f3
  files:
    descriptions/gpt-small.csv: ee6da286099c03a4136caed650f191f7983fe3507f1f87161a8d60814febf801
    descriptions/llama-3.1-8b.csv: a3dab3a707450aac28013fe62cb1528f1328297a883180afbffc9892cd4096b5
