# Each comparison is paired by feature, and has no margin, since the paper states none.
claim: MaxAct captures what activates a feature better than output-centric descriptions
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
      name: MaxAct over VocabProj on Llama residual
      of: {sweep: llama_res, metric: maxact_input}
      over: {sweep: llama_res, metric: vocabproj_input}
      tags: robustness
  - exceeds:
      name: MaxAct over VocabProj on Llama MLP
      of: {sweep: llama_mlp, metric: maxact_input}
      over: {sweep: llama_mlp, metric: vocabproj_input}
      tags: robustness
  - exceeds:
      name: MaxAct over VocabProj on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: maxact_input}
      over: {sweep: gpt2_mid, metric: vocabproj_input}
      tags: robustness
  - exceeds:
      name: MaxAct over VocabProj on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: maxact_input}
      over: {sweep: gpt2_post, metric: vocabproj_input}
      tags: robustness
  - exceeds:
      name: MaxAct over VocabProj on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: maxact_input}
      over: {sweep: gpt2_mlp, metric: vocabproj_input}
      tags: robustness

  - exceeds:
      name: MaxAct over TokenChange on Llama residual
      of: {sweep: llama_res, metric: maxact_input}
      over: {sweep: llama_res, metric: tokenchange_input}
      tags: robustness
  - exceeds:
      name: MaxAct over TokenChange on Llama MLP
      of: {sweep: llama_mlp, metric: maxact_input}
      over: {sweep: llama_mlp, metric: tokenchange_input}
      tags: robustness
  - exceeds:
      name: MaxAct over TokenChange on GPT-2 resid-mid
      of: {sweep: gpt2_mid, metric: maxact_input}
      over: {sweep: gpt2_mid, metric: tokenchange_input}
      tags: robustness
  - exceeds:
      name: MaxAct over TokenChange on GPT-2 resid-post
      of: {sweep: gpt2_post, metric: maxact_input}
      over: {sweep: gpt2_post, metric: tokenchange_input}
      tags: robustness
  - exceeds:
      name: MaxAct over TokenChange on GPT-2 mlp-out
      of: {sweep: gpt2_mlp, metric: maxact_input}
      over: {sweep: gpt2_mlp, metric: tokenchange_input}
      tags: robustness
