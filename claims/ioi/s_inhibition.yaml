claim: S-inhibition heads are needed at the last token
source: arXiv:2211.00593, the circuit's heads
sweeps:
  clean: &read
    generate: false
    prompts: [station_io_first, station_subject_first, lunch_io_first, lunch_subject_first, river_io_first,
      river_subject_first]
  knocked_out:
    <<: *read
    components: [L7H3, L7H9, L8H6, L8H10]
    positions: last
    mode: mean
    mean_of: [station_unrelated, lunch_unrelated, river_unrelated]
    mean_by: position
  random: {<<: *read, random_components: 19, match: knocked_out}
checks:
  - exceeds: {name: mean ablation, metric: answer_margin, of: clean, over: knocked_out, tags: published}
  - exceeds: {name: more than random heads, metric: answer_margin, of: random, over: knocked_out, tags: robustness}
