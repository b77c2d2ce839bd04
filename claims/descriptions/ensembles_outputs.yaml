# To be best, an ensemble must exceed each single method. Raw and Concat are the two ensembles of all three methods, so
# neither is chosen by its score. Each comparison is paired by feature, and has no margin.
claim: An ensemble captures a feature's effect best
source: arXiv:2501.08319v1, Tables 1 and 6
correction: bonferroni  # any one of these comparisons may be quoted alone
sweeps:
  llama_res:
    recorded: {file: descriptions/llama-3.1-8b.csv, where: {Sae Type: res}}
    id: [Layer, Sae Size, Feature]
  llama_mlp:
    recorded: {file: descriptions/llama-3.1-8b.csv, where: {Sae Type: mlp}}
    id: [Layer, Sae Size, Feature]
    repeats: pool  # feature 16706 of layer 21 has two rows
  gpt2_mid:
    recorded: {file: descriptions/gpt-small.csv, where: {Sae Type: resid-mid}}
    id: [Layer, Sae Size, Feature]
  gpt2_post:
    recorded: {file: descriptions/gpt-small.csv, where: {Sae Type: resid-post}}
    id: [Layer, Sae Size, Feature]
  gpt2_mlp:
    recorded: {file: descriptions/gpt-small.csv, where: {Sae Type: mlp-out}}
    id: [Layer, Sae Size, Feature]
    missing: drop  # four verdicts are blank
checks:
  - exceeds:
      name: Raw over MaxAct on Llama residual
      of: {sweep: llama_res, metric: raw_all_output}
      over: {sweep: llama_res, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of -0.6 points is within sampling error of 0.
  - exceeds:
      name: Raw over MaxAct on Llama MLP
      of: {sweep: llama_mlp, metric: raw_all_output}
      over: {sweep: llama_mlp, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 1.9 points is within sampling error of 0.
  - exceeds:
      name: Raw over MaxAct on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: raw_all_output}
      over: {sweep: gpt2_mid, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 1.7 points is within sampling error of 0.
  - exceeds:
      name: Raw over MaxAct on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: raw_all_output}
      over: {sweep: gpt2_post, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 4.9 points is within sampling error of 0.
  - exceeds:
      name: Raw over MaxAct on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: raw_all_output}
      over: {sweep: gpt2_mlp, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 4.4 points is within sampling error of 0.

  - exceeds:
      name: Raw over VocabProj on Llama residual
      of: {sweep: llama_res, metric: raw_all_output}
      over: {sweep: llama_res, metric: vocabproj_output}
      tags: robustness
  - exceeds:
      name: Raw over VocabProj on Llama MLP
      of: {sweep: llama_mlp, metric: raw_all_output}
      over: {sweep: llama_mlp, metric: vocabproj_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 3.3 points is within sampling error of 0.
  - exceeds:
      name: Raw over VocabProj on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: raw_all_output}
      over: {sweep: gpt2_mid, metric: vocabproj_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 1.0 points is within sampling error of 0.
  - exceeds:
      name: Raw over VocabProj on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: raw_all_output}
      over: {sweep: gpt2_post, metric: vocabproj_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 5.1 points is within sampling error of 0.
  - exceeds:
      name: Raw over VocabProj on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: raw_all_output}
      over: {sweep: gpt2_mlp, metric: vocabproj_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of -0.4 points is within sampling error of 0.

  - exceeds:
      name: Raw over TokenChange on Llama residual
      of: {sweep: llama_res, metric: raw_all_output}
      over: {sweep: llama_res, metric: tokenchange_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of -0.8 points is within sampling error of 0.
  - exceeds:
      name: Raw over TokenChange on Llama MLP
      of: {sweep: llama_mlp, metric: raw_all_output}
      over: {sweep: llama_mlp, metric: tokenchange_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of -1.5 points is within sampling error of 0.
  - exceeds:
      name: Raw over TokenChange on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: raw_all_output}
      over: {sweep: gpt2_mid, metric: tokenchange_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 4.4 points is within sampling error of 0.
  - exceeds:
      name: Raw over TokenChange on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: raw_all_output}
      over: {sweep: gpt2_post, metric: tokenchange_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 6.1 points is within sampling error of 0.
  - exceeds:
      name: Raw over TokenChange on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: raw_all_output}
      over: {sweep: gpt2_mlp, metric: tokenchange_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 2.1 points is within sampling error of 0.

  - exceeds:
      name: Concat over MaxAct on Llama residual
      of: {sweep: llama_res, metric: concat_all_output}
      over: {sweep: llama_res, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 3.6 points is within sampling error of 0.
  - exceeds:
      name: Concat over MaxAct on Llama MLP
      of: {sweep: llama_mlp, metric: concat_all_output}
      over: {sweep: llama_mlp, metric: maxact_output}
      tags: robustness
  - exceeds:
      name: Concat over MaxAct on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: concat_all_output}
      over: {sweep: gpt2_mid, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 4.0 points is within sampling error of 0.
  - exceeds:
      name: Concat over MaxAct on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: concat_all_output}
      over: {sweep: gpt2_post, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 2.5 points is within sampling error of 0.
  - exceeds:
      name: Concat over MaxAct on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: concat_all_output}
      over: {sweep: gpt2_mlp, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 5.3 points is within sampling error of 0.

  - exceeds:
      name: Concat over VocabProj on Llama residual
      of: {sweep: llama_res, metric: concat_all_output}
      over: {sweep: llama_res, metric: vocabproj_output}
      tags: robustness
  - exceeds:
      name: Concat over VocabProj on Llama MLP
      of: {sweep: llama_mlp, metric: concat_all_output}
      over: {sweep: llama_mlp, metric: vocabproj_output}
      tags: robustness
  - exceeds:
      name: Concat over VocabProj on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: concat_all_output}
      over: {sweep: gpt2_mid, metric: vocabproj_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 3.3 points is within sampling error of 0.
  - exceeds:
      name: Concat over VocabProj on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: concat_all_output}
      over: {sweep: gpt2_post, metric: vocabproj_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 2.7 points is within sampling error of 0.
  - exceeds:
      name: Concat over VocabProj on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: concat_all_output}
      over: {sweep: gpt2_mlp, metric: vocabproj_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 0.4 points is within sampling error of 0.

  - exceeds:
      name: Concat over TokenChange on Llama residual
      of: {sweep: llama_res, metric: concat_all_output}
      over: {sweep: llama_res, metric: tokenchange_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 3.5 points is within sampling error of 0.
  - exceeds:
      name: Concat over TokenChange on Llama MLP
      of: {sweep: llama_mlp, metric: concat_all_output}
      over: {sweep: llama_mlp, metric: tokenchange_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 2.5 points is within sampling error of 0.
  - exceeds:
      name: Concat over TokenChange on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: concat_all_output}
      over: {sweep: gpt2_mid, metric: tokenchange_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 6.7 points is within sampling error of 0.
  - exceeds:
      name: Concat over TokenChange on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: concat_all_output}
      over: {sweep: gpt2_post, metric: tokenchange_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 3.8 points is within sampling error of 0.
  - exceeds:
      name: Concat over TokenChange on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: concat_all_output}
      over: {sweep: gpt2_mlp, metric: tokenchange_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 2.9 points is within sampling error of 0.
