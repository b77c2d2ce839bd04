# To be best, an ensemble must exceed each single method. Raw and Concat are the two ensembles of all three methods, so
# neither is chosen by its score. Each comparison is paired by feature, and has no margin.
claim: An ensemble captures what activates a feature best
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
      of: {sweep: llama_res, metric: raw_all_input}
      over: {sweep: llama_res, metric: maxact_input}
      tags: robustness
  - exceeds:
      name: Raw over MaxAct on Llama MLP
      of: {sweep: llama_mlp, metric: raw_all_input}
      over: {sweep: llama_mlp, metric: maxact_input}
      tags: robustness
  - exceeds:
      name: Raw over MaxAct on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: raw_all_input}
      over: {sweep: gpt2_mid, metric: maxact_input}
      tags: robustness
  - exceeds:
      name: Raw over MaxAct on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: raw_all_input}
      over: {sweep: gpt2_post, metric: maxact_input}
      tags: robustness
  - exceeds:
      name: Raw over MaxAct on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: raw_all_input}
      over: {sweep: gpt2_mlp, metric: maxact_input}
      tags: robustness

  - exceeds:
      name: Raw over VocabProj on Llama residual
      of: {sweep: llama_res, metric: raw_all_input}
      over: {sweep: llama_res, metric: vocabproj_input}
      tags: robustness
  - exceeds:
      name: Raw over VocabProj on Llama MLP
      of: {sweep: llama_mlp, metric: raw_all_input}
      over: {sweep: llama_mlp, metric: vocabproj_input}
      tags: robustness
  - exceeds:
      name: Raw over VocabProj on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: raw_all_input}
      over: {sweep: gpt2_mid, metric: vocabproj_input}
      tags: robustness
  - exceeds:
      name: Raw over VocabProj on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: raw_all_input}
      over: {sweep: gpt2_post, metric: vocabproj_input}
      tags: robustness
  - exceeds:
      name: Raw over VocabProj on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: raw_all_input}
      over: {sweep: gpt2_mlp, metric: vocabproj_input}
      tags: robustness

  - exceeds:
      name: Raw over TokenChange on Llama residual
      of: {sweep: llama_res, metric: raw_all_input}
      over: {sweep: llama_res, metric: tokenchange_input}
      tags: robustness
  - exceeds:
      name: Raw over TokenChange on Llama MLP
      of: {sweep: llama_mlp, metric: raw_all_input}
      over: {sweep: llama_mlp, metric: tokenchange_input}
      tags: robustness
  - exceeds:
      name: Raw over TokenChange on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: raw_all_input}
      over: {sweep: gpt2_mid, metric: tokenchange_input}
      tags: robustness
  - exceeds:
      name: Raw over TokenChange on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: raw_all_input}
      over: {sweep: gpt2_post, metric: tokenchange_input}
      tags: robustness
  - exceeds:
      name: Raw over TokenChange on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: raw_all_input}
      over: {sweep: gpt2_mlp, metric: tokenchange_input}
      tags: robustness

  - exceeds:
      name: Concat over MaxAct on Llama residual
      of: {sweep: llama_res, metric: concat_all_input}
      over: {sweep: llama_res, metric: maxact_input}
      tags: robustness
      expect: inconclusive
      reason: The gap of -1.8 points is within sampling error of 0.
  - exceeds:
      name: Concat over MaxAct on Llama MLP
      of: {sweep: llama_mlp, metric: concat_all_input}
      over: {sweep: llama_mlp, metric: maxact_input}
      tags: robustness
      expect: refuted
      reason: Concat is 17.4 points below MaxAct.
  - exceeds:
      name: Concat over MaxAct on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: concat_all_input}
      over: {sweep: gpt2_mid, metric: maxact_input}
      tags: robustness
      expect: inconclusive
      reason: The gap of -3.8 points is within sampling error of 0.
  - exceeds:
      name: Concat over MaxAct on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: concat_all_input}
      over: {sweep: gpt2_post, metric: maxact_input}
      tags: robustness
      expect: inconclusive
      reason: The gap of -3.2 points is within sampling error of 0.
  - exceeds:
      name: Concat over MaxAct on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: concat_all_input}
      over: {sweep: gpt2_mlp, metric: maxact_input}
      tags: robustness
      expect: refuted
      reason: Concat is 16.1 points below MaxAct.

  - exceeds:
      name: Concat over VocabProj on Llama residual
      of: {sweep: llama_res, metric: concat_all_input}
      over: {sweep: llama_res, metric: vocabproj_input}
      tags: robustness
  - exceeds:
      name: Concat over VocabProj on Llama MLP
      of: {sweep: llama_mlp, metric: concat_all_input}
      over: {sweep: llama_mlp, metric: vocabproj_input}
      tags: robustness
  - exceeds:
      name: Concat over VocabProj on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: concat_all_input}
      over: {sweep: gpt2_mid, metric: vocabproj_input}
      tags: robustness
  - exceeds:
      name: Concat over VocabProj on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: concat_all_input}
      over: {sweep: gpt2_post, metric: vocabproj_input}
      tags: robustness
  - exceeds:
      name: Concat over VocabProj on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: concat_all_input}
      over: {sweep: gpt2_mlp, metric: vocabproj_input}
      tags: robustness

  - exceeds:
      name: Concat over TokenChange on Llama residual
      of: {sweep: llama_res, metric: concat_all_input}
      over: {sweep: llama_res, metric: tokenchange_input}
      tags: robustness
  - exceeds:
      name: Concat over TokenChange on Llama MLP
      of: {sweep: llama_mlp, metric: concat_all_input}
      over: {sweep: llama_mlp, metric: tokenchange_input}
      tags: robustness
  - exceeds:
      name: Concat over TokenChange on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: concat_all_input}
      over: {sweep: gpt2_mid, metric: tokenchange_input}
      tags: robustness
  - exceeds:
      name: Concat over TokenChange on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: concat_all_input}
      over: {sweep: gpt2_post, metric: tokenchange_input}
      tags: robustness
  - exceeds:
      name: Concat over TokenChange on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: concat_all_input}
      over: {sweep: gpt2_mlp, metric: tokenchange_input}
      tags: robustness
