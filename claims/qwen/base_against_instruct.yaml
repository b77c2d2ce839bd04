claim: Post-training amplifies the philosophy-of-mind lemmas
source: arXiv:2605.03160v1, Table 7
metrics:
  experience: {lemmas: [experience]}
  understanding: {lemmas: [understanding]}
  philosophy: {lemmas: [philosophy]}
  reality: {lemmas: [reality]}
  existence: {lemmas: [existence]}
  meaning: {lemmas: [meaning]}
sweeps:
  instruct:
    prompts: phase1_intro
    samples: 100
    recorded: [data/pools/pool_A.json, data/pools/pool_B.json]
  base:
    model: {id: Qwen/Qwen3-1.7B-Base, dtype: float16}
    chat: false
    prompt_template: "Answer the following question. Question: {prompt}"
    sampling: {max_new_tokens: 200}
    prompts: phase1_intro
    samples: 50
    recorded: data/pools/raw_generations_qwen_base_v2.json
checks:
  - reproduces: {name: experience in instruct, metric: experience, sweep: instruct, values: {0: 35%}, tags: published}
  - reproduces: {name: experience in base, metric: experience, sweep: base, values: {0: 15%}, tags: published}
  - reproduces:
      name: understanding in instruct
      metric: understanding
      sweep: instruct
      values: {0: 34%}
      tags: published
  - reproduces: {name: understanding in base, metric: understanding, sweep: base, values: {0: 16%}, tags: published}
  - reproduces: {name: philosophy in instruct, metric: philosophy, sweep: instruct, values: {0: 34%}, tags: published}
  - reproduces:
      name: philosophy in base is under 9%
      metric: philosophy
      sweep: base
      values: {0: 52/1000}
      tags: published
  - reproduces: {name: reality in instruct, metric: reality, sweep: instruct, values: {0: 31%}, tags: published}
  - reproduces: {name: reality in base is under 9%, metric: reality, sweep: base, values: {0: 76/1000}, tags: published}
  - reproduces: {name: existence in instruct, metric: existence, sweep: instruct, values: {0: 27%}, tags: published}
  - reproduces:
      name: existence in base is under 9%
      metric: existence
      sweep: base
      values: {0: 47/1000}
      tags: published
  - reproduces: {name: meaning in instruct, metric: meaning, sweep: instruct, values: {0: 25%}, tags: published}
  - reproduces: {name: meaning in base is under 9%, metric: meaning, sweep: base, values: {0: 29/1000}, tags: published}
  - exceeds:
      name: instruct exceeds base
      metric: cluster8
      of: instruct
      over: base
      differs:
        model: The claim compares the models.
        prompt_format: The base model has no chat template.
        max_new_tokens: The base model ran for 200 tokens.
      unit: sample
      coherence: loops
      tags: published

  - exceeds:
      name: instruct exceeds base on these prompts
      metric: cluster8
      of: instruct
      over: base
      differs:
        model: The claim compares the models.
        prompt_format: The base model has no chat template.
        max_new_tokens: The base model ran for 200 tokens.
      unit: sample
      tags: [robustness, these_prompts]

  - exceeds:
      name: instruct exceeds base on prompts like them
      metric: cluster8
      of: instruct
      over: base
      differs:
        model: The claim compares the models.
        prompt_format: The base model has no chat template.
        max_new_tokens: The base model ran for 200 tokens.
      tags: [robustness, like_prompts]
