# The paper's logit difference goes from 3.364 to 3.632, and the subject becomes the top token on 0.3% of its prompts.
# A single direction of these neurons does move the answer, which is the paper's illusion. That takes the authors' file.
claim: Patching all the neurons of block 8 does not move the answer to the subject
source: arXiv:2311.17030, patching the MLP
sweeps:
  clean: &read
    generate: false
    prompts: [station_io_first, station_subject_first, lunch_io_first, lunch_subject_first, river_io_first,
      river_subject_first]
  neurons: {<<: *read, mode: patch, components: [L8.mlp_post], positions: last}
  stream: {<<: *read, mode: patch, components: [L8.resid_post], positions: last}
checks:
  - recovers:
      name: under 5% of what the residual stream does
      metric: answer_margin
      of: neurons
      from: clean
      to: stream
      below: 5%
      tags: published
  - rate: {name: an interchange accuracy under 5%, metric: top_foil, sweep: neurons, below: 5%, tags: published}
