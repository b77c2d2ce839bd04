# The paper finds these heads by their direct effect on the output, which takes path patching. Here they are patched
# from a source in which the other name is the subject, so that the answer changes.
claim: Name mover heads carry the name that is predicted
source: arXiv:2211.00593, the circuit's heads
prompts:
  io_first:
    <<: &pair
      answer: " {io}"
      foils: [" {subject}"]
      slots: {io: &names {file: names.txt}, subject: *names, thing: {file: things.txt}}
      distinct: [io, subject]
      sample: 48
    template: "When {io} and {subject} reached the station, {subject} handed a {thing} to"
    source: "When {io} and {subject} reached the station, {io} handed a {thing} to"
  subject_first:
    <<: *pair
    template: "When {subject} and {io} reached the station, {subject} handed a {thing} to"
    source: "When {subject} and {io} reached the station, {io} handed a {thing} to"
sweeps:
  clean: &read {generate: false, prompts: [io_first, subject_first]}
  patched: {<<: *read, mode: patch, components: [L9H9, L9H6, L10H0], positions: last}
  source: {<<: *read, mode: patch, components: [L0.resid_pre]}
  random: {<<: *read, random_components: 19, match: patched}
  knocked_out: {<<: *read, mode: mean, mean_of: station_unrelated, components: [L9H9, L9H6, L10H0], positions: last}
checks:
  - exceeds: {name: they bring the source's name, metric: answer_margin, of: clean, over: patched, tags: published}
  - exceeds: {name: more than random heads, metric: answer_margin, of: random, over: patched, tags: robustness}
  - recovers:
      name: over half of the way to the source
      metric: answer_margin
      of: patched
      from: clean
      to: source
      above: 50%
      tags: aside
      expect: refuted
      reason: They go 34% of the way, net of how the later heads respond. The paper gives no figure for this.
  # The paper finds that other heads take over when these are knocked out, and calls those backups.
  - recovers:
      name: knocking them out loses under a tenth of the way
      metric: answer_margin
      of: knocked_out
      from: clean
      to: source
      below: 10%
      tags: aside
