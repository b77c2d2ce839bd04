# The figures are those of a third party's transcription of the paper's first version. They count both rows of the
# repeated feature, and three of them reproduce only with the blank verdicts left out.
claim: The released verdicts give the 80 printed rates for Llama and GPT-2
source: arXiv:2501.08319v1, Tables 1 and 6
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
  - reproduces: {name: MaxAct input on Llama residual, tags: published,
      sweep: llama_res, metric: maxact_input, values: {all: 30.3%}}
  - reproduces: {name: VocabProj input on Llama residual, tags: published,
      sweep: llama_res, metric: vocabproj_input, values: {all: 18.2%}}
  - reproduces: {name: TokenChange input on Llama residual, tags: published,
      sweep: llama_res, metric: tokenchange_input, values: {all: 21.4%}}
  - reproduces: {name: Ensemble Raw (VP+MA) input on Llama residual, tags: published,
      sweep: llama_res, metric: raw_vp_ma_input, values: {all: 36.9%}}
  - reproduces: {name: Ensemble Raw (MA+TC) input on Llama residual, tags: published,
      sweep: llama_res, metric: raw_ma_tc_input, values: {all: 37.2%}}
  - reproduces: {name: Ensemble Raw (VP+TC) input on Llama residual, tags: published,
      sweep: llama_res, metric: raw_vp_tc_input, values: {all: 20.9%}}
  - reproduces: {name: Ensemble Raw (All) input on Llama residual, tags: published,
      sweep: llama_res, metric: raw_all_input, values: {all: 36%}}
  - reproduces: {name: Ensemble Concat (All) input on Llama residual, tags: published,
      sweep: llama_res, metric: concat_all_input, values: {all: 28.5%}}
  - reproduces: {name: MaxAct output on Llama residual, tags: published,
      sweep: llama_res, metric: maxact_output, values: {all: 71.8%}}
  - reproduces: {name: VocabProj output on Llama residual, tags: published,
      sweep: llama_res, metric: vocabproj_output, values: {all: 64.2%}}
  - reproduces: {name: TokenChange output on Llama residual, tags: published,
      sweep: llama_res, metric: tokenchange_output, values: {all: 72.0%}}
  - reproduces: {name: Ensemble Raw (VP+MA) output on Llama residual, tags: published,
      sweep: llama_res, metric: raw_vp_ma_output, values: {all: 68.9%}}
  - reproduces: {name: Ensemble Raw (MA+TC) output on Llama residual, tags: published,
      sweep: llama_res, metric: raw_ma_tc_output, values: {all: 68.0%}}
  - reproduces: {name: Ensemble Raw (VP+TC) output on Llama residual, tags: published,
      sweep: llama_res, metric: raw_vp_tc_output, values: {all: 67.4%}}
  - reproduces: {name: Ensemble Raw (All) output on Llama residual, tags: published,
      sweep: llama_res, metric: raw_all_output, values: {all: 71.2%}}
  - reproduces: {name: Ensemble Concat (All) output on Llama residual, tags: published,
      sweep: llama_res, metric: concat_all_output, values: {all: 75.4%}}

  - reproduces: {name: MaxAct input on Llama MLP, tags: published,
      sweep: llama_mlp, metric: maxact_input, values: {all: 56.4%}}
  - reproduces: {name: VocabProj input on Llama MLP, tags: published,
      sweep: llama_mlp, metric: vocabproj_input, values: {all: 20.2%}}
  - reproduces: {name: TokenChange input on Llama MLP, tags: published,
      sweep: llama_mlp, metric: tokenchange_input, values: {all: 25.4%}}
  - reproduces: {name: Ensemble Raw (VP+MA) input on Llama MLP, tags: published,
      sweep: llama_mlp, metric: raw_vp_ma_input, values: {all: 62.1%}}
  - reproduces: {name: Ensemble Raw (MA+TC) input on Llama MLP, tags: published,
      sweep: llama_mlp, metric: raw_ma_tc_input, values: {all: 65.8%}}
  - reproduces: {name: Ensemble Raw (VP+TC) input on Llama MLP, tags: published,
      sweep: llama_mlp, metric: raw_vp_tc_input, values: {all: 22.6%}}
  - reproduces: {name: Ensemble Raw (All) input on Llama MLP, tags: published,
      sweep: llama_mlp, metric: raw_all_input, values: {all: 62.7%}}
  - reproduces: {name: Ensemble Concat (All) input on Llama MLP, tags: published,
      sweep: llama_mlp, metric: concat_all_input, values: {all: 39.1%}}
  - reproduces: {name: MaxAct output on Llama MLP, tags: published,
      sweep: llama_mlp, metric: maxact_output, values: {all: 49.6%}}
  - reproduces: {name: VocabProj output on Llama MLP, tags: published,
      sweep: llama_mlp, metric: vocabproj_output, values: {all: 48.2%}}
  - reproduces: {name: TokenChange output on Llama MLP, tags: published,
      sweep: llama_mlp, metric: tokenchange_output, values: {all: 53.1%}}
  - reproduces: {name: Ensemble Raw (VP+MA) output on Llama MLP, tags: published,
      sweep: llama_mlp, metric: raw_vp_ma_output, values: {all: 45.8%}}
  - reproduces: {name: Ensemble Raw (MA+TC) output on Llama MLP, tags: published,
      sweep: llama_mlp, metric: raw_ma_tc_output, values: {all: 48.9%}}
  - reproduces: {name: Ensemble Raw (VP+TC) output on Llama MLP, tags: published,
      sweep: llama_mlp, metric: raw_vp_tc_output, values: {all: 50.7%}}
  - reproduces: {name: Ensemble Raw (All) output on Llama MLP, tags: published,
      sweep: llama_mlp, metric: raw_all_output, values: {all: 51.6%}}
  - reproduces: {name: Ensemble Concat (All) output on Llama MLP, tags: published,
      sweep: llama_mlp, metric: concat_all_output, values: {all: 55.5%}}

  - reproduces: {name: MaxAct input on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: maxact_input, values: {all: 43.8%}}
  - reproduces: {name: VocabProj input on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: vocabproj_input, values: {all: 23%}}
  - reproduces: {name: TokenChange input on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: tokenchange_input, values: {all: 25.3%}}
  - reproduces: {name: Ensemble Raw (VP+MA) input on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: raw_vp_ma_input, values: {all: 56.8%}}
  - reproduces: {name: Ensemble Raw (MA+TC) input on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: raw_ma_tc_input, values: {all: 56.2%}}
  - reproduces: {name: Ensemble Raw (VP+TC) input on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: raw_vp_tc_input, values: {all: 28.6%}}
  - reproduces: {name: Ensemble Raw (All) input on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: raw_all_input, values: {all: 61%}}
  - reproduces: {name: Ensemble Concat (All) input on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: concat_all_input, values: {all: 40.1%}}
  - reproduces: {name: MaxAct output on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: maxact_output, values: {all: 45.5%}}
  - reproduces: {name: VocabProj output on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: vocabproj_output, values: {all: 46.1%}}
  - reproduces: {name: TokenChange output on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: tokenchange_output, values: {all: 42.8%}}
  - reproduces: {name: Ensemble Raw (VP+MA) output on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: raw_vp_ma_output, values: {all: 45.7%}}
  - reproduces: {name: Ensemble Raw (MA+TC) output on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: raw_ma_tc_output, values: {all: 46.6%}}
  - reproduces: {name: Ensemble Raw (VP+TC) output on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: raw_vp_tc_output, values: {all: 44.3%}}
  - reproduces: {name: Ensemble Raw (All) output on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: raw_all_output, values: {all: 47.2%}}
  - reproduces: {name: Ensemble Concat (All) output on GPT-2 resid-mid, tags: published,
      sweep: gpt2_mid, metric: concat_all_output, values: {all: 49.5%}}

  - reproduces: {name: MaxAct input on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: maxact_input, values: {all: 42.4%}}
  - reproduces: {name: VocabProj input on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: vocabproj_input, values: {all: 19.2%}}
  - reproduces: {name: TokenChange input on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: tokenchange_input, values: {all: 22.4%}}
  - reproduces: {name: Ensemble Raw (VP+MA) input on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: raw_vp_ma_input, values: {all: 56.8%}}
  - reproduces: {name: Ensemble Raw (MA+TC) input on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: raw_ma_tc_input, values: {all: 58.9%}}
  - reproduces: {name: Ensemble Raw (VP+TC) input on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: raw_vp_tc_input, values: {all: 25.3%}}
  - reproduces: {name: Ensemble Raw (All) input on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: raw_all_input, values: {all: 59.1%}}
  - reproduces: {name: Ensemble Concat (All) input on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: concat_all_input, values: {all: 39.2%}}
  - reproduces: {name: MaxAct output on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: maxact_output, values: {all: 43.9%}}
  - reproduces: {name: VocabProj output on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: vocabproj_output, values: {all: 43.7%}}
  - reproduces: {name: TokenChange output on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: tokenchange_output, values: {all: 42.6%}}
  - reproduces: {name: Ensemble Raw (VP+MA) output on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: raw_vp_ma_output, values: {all: 46.4%}}
  - reproduces: {name: Ensemble Raw (MA+TC) output on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: raw_ma_tc_output, values: {all: 49.4%}}
  - reproduces: {name: Ensemble Raw (VP+TC) output on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: raw_vp_tc_output, values: {all: 44.3%}}
  - reproduces: {name: Ensemble Raw (All) output on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: raw_all_output, values: {all: 48.7%}}
  - reproduces: {name: Ensemble Concat (All) output on GPT-2 resid-post, tags: published,
      sweep: gpt2_post, metric: concat_all_output, values: {all: 46.4%}}

  - reproduces: {name: MaxAct input on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: maxact_input, values: {all: 41.3%}}
  - reproduces: {name: VocabProj input on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: vocabproj_input, values: {all: 6.9%}}
  - reproduces: {name: TokenChange input on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: tokenchange_input, values: {all: 6.1%}}
  - reproduces: {name: Ensemble Raw (VP+MA) input on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: raw_vp_ma_input, values: {all: 50.9%}}
  - reproduces: {name: Ensemble Raw (MA+TC) input on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: raw_ma_tc_input, values: {all: 50.5%}}
  - reproduces: {name: Ensemble Raw (VP+TC) input on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: raw_vp_tc_input, values: {all: 7.1%}}
  - reproduces: {name: Ensemble Raw (All) input on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: raw_all_input, values: {all: 50.1%}}
  - reproduces: {name: Ensemble Concat (All) input on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: concat_all_input, values: {all: 25.2%}}
  - reproduces: {name: MaxAct output on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: maxact_output, values: {all: 32.6%}}
  - reproduces: {name: VocabProj output on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: vocabproj_output, values: {all: 37.4%}}
  - reproduces: {name: TokenChange output on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: tokenchange_output, values: {all: 34.9%}}
  - reproduces: {name: Ensemble Raw (VP+MA) output on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: raw_vp_ma_output, values: {all: 36.1%}}
  - reproduces: {name: Ensemble Raw (MA+TC) output on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: raw_ma_tc_output, values: {all: 40%}}
  - reproduces: {name: Ensemble Raw (VP+TC) output on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: raw_vp_tc_output, values: {all: 43.6%}}
  - reproduces: {name: Ensemble Raw (All) output on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: raw_all_output, values: {all: 36.9%}}
  - reproduces: {name: Ensemble Concat (All) output on GPT-2 mlp-out, tags: published,
      sweep: gpt2_mlp, metric: concat_all_output, values: {all: 37.7%}}
