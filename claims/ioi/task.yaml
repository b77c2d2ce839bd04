# The paper prints a logit difference of 3.56, and the right name preferred on 99.3% of its prompts.
claim: GPT-2 small prefers the indirect object to the subject
source: arXiv:2211.00593, the task
sweeps:
  clean:
    generate: false
    prompts: [station_io_first, station_subject_first, lunch_io_first, lunch_subject_first, river_io_first,
      river_subject_first]
checks:
  - mean: {name: a logit difference within 30% of 3.56, metric: answer_margin, above: 2.49, below: 4.63, tags: published}
  - rate: {name: on over 95% of prompts, metric: correct, above: 95%, tags: published}
  - rate: {name: mostly as the top token of all, metric: top_answer, above: 50%, tags: robustness}
