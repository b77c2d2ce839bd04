# The paper's logit difference goes from 3.364 to -0.723 with the whole residual stream, and to -0.650 along the
# difference of means. The subject then becomes the top token on 54.4% and 52.3% of its prompts.
claim: After block 8, one direction at the last token carries the position of the name to copy
source: arXiv:2311.17030, patching the residual stream
prompts:
  # The direction is fitted on another sentence than those that it is judged on.
  io_first:
    template: "While {io} and {subject} were waiting at the office, {subject} passed a {thing} to"
    <<: &fitting {slots: {io: &names {file: names.txt}, subject: *names, thing: {file: things.txt}}, distinct: [io, subject], sample: 96}
  subject_first:
    template: "While {subject} and {io} were waiting at the office, {subject} passed a {thing} to"
    <<: *fitting
sweeps:
  clean: &read
    generate: false
    prompts: [station_io_first, station_subject_first, lunch_io_first, lunch_subject_first, river_io_first,
      river_subject_first]
  whole: {<<: *read, mode: patch, components: [L8.resid_post], positions: last}
  direction:
    <<: *read
    mode: patch
    vector: {mean_difference: {of: io_first, over: subject_first, pool: last}}
    layers: [8]
    positions: last
  random: {<<: *read, random: 19, match: direction}
checks:
  - mean:
      name: the whole stream reverses the preference
      metric: answer_margin
      sweep: whole
      below: 0
      tags: published
      expect: inconclusive
      reason: It falls from 3.58 to -0.32, and these 144 prompts leave the sign open.
  - rate:
      name: an interchange accuracy within 30% of 54.4%
      metric: top_foil
      sweep: whole
      above: 38%
      below: 71%
      tags: published
      expect: inconclusive
      reason: On these sentences it is 38%, at the edge of the margin.
  - recovers:
      name: the direction does over three quarters of that
      metric: answer_margin
      of: direction
      from: clean
      to: whole
      above: 75%
      tags: published
  - exceeds: {name: more than random directions, metric: answer_margin, of: random, over: direction, tags: robustness}
