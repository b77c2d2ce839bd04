# Each comparison is paired by feature, and has no margin, since the paper states none. The paper's Gemma files, which
# favour this finding most, are not in this study.
claim: Output-centric descriptions capture a feature's effect better than MaxAct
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
      name: VocabProj over MaxAct on Llama residual
      of: {sweep: llama_res, metric: vocabproj_output}
      over: {sweep: llama_res, metric: maxact_output}
      tags: robustness
      expect: refuted
      reason: VocabProj is 7.6 points below MaxAct.
  - exceeds:
      name: VocabProj over MaxAct on Llama MLP
      of: {sweep: llama_mlp, metric: vocabproj_output}
      over: {sweep: llama_mlp, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of -1.5 points is within sampling error of 0.
  - exceeds:
      name: VocabProj over MaxAct on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: vocabproj_output}
      over: {sweep: gpt2_mid, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 0.6 points is within sampling error of 0.
  - exceeds:
      name: VocabProj over MaxAct on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: vocabproj_output}
      over: {sweep: gpt2_post, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of -0.2 points is within sampling error of 0.
  - exceeds:
      name: VocabProj over MaxAct on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: vocabproj_output}
      over: {sweep: gpt2_mlp, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 4.8 points is within sampling error of 0.

  - exceeds:
      name: TokenChange over MaxAct on Llama residual
      of: {sweep: llama_res, metric: tokenchange_output}
      over: {sweep: llama_res, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 0.2 points is within sampling error of 0.
  - exceeds:
      name: TokenChange over MaxAct on Llama MLP
      of: {sweep: llama_mlp, metric: tokenchange_output}
      over: {sweep: llama_mlp, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 3.4 points is within sampling error of 0.
  - exceeds:
      name: TokenChange over MaxAct on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: tokenchange_output}
      over: {sweep: gpt2_mid, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of -2.7 points is within sampling error of 0.
  - exceeds:
      name: TokenChange over MaxAct on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: tokenchange_output}
      over: {sweep: gpt2_post, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of -1.3 points is within sampling error of 0.
  - exceeds:
      name: TokenChange over MaxAct on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: tokenchange_output}
      over: {sweep: gpt2_mlp, metric: maxact_output}
      tags: robustness
      expect: inconclusive
      reason: The gap of 2.3 points is within sampling error of 0.
