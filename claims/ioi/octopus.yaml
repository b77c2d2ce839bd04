# Findings of two papers on how GPT-2 small completes "When Mary and John left, John gave a key to", measured live on
# prompts that were written for this study. The papers' own prompts differ, so a figure is tested within a margin.
#   Wang, Variengien, Conmy, Shlegeris and Steinhardt, "Interpretability in the Wild" (arXiv:2211.00593)
#   Makelov, Lange and Nanda, "Is This the Subspace You Are Looking For?" (arXiv:2311.17030)
title: Indirect object identification in GPT-2 small
source: arXiv:2211.00593 and arXiv:2311.17030
meanings:
  published: {role: published, text: "The finding as the paper tests it, on new prompts"}
  robustness: {role: stricter, text: "Against random parts, or under another ablation"}
  aside: {role: aside, text: A related question that the claim's sentence does not rest on}

model: {id: openai-community/gpt2, revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e}
bos: true

# Three sentences, each with the indirect object first and with the subject first. A source swaps the first two names.
# Every name and thing is one token, and each sentence has its own length, so a mean by position is also by sentence.
prompts:
  station_io_first:
    <<: &pair
      answer: " {io}"
      foils: [" {subject}"]
      slots: {io: &names {file: names.txt}, subject: *names, thing: &things {file: things.txt}}
      distinct: [io, subject]
      sample: 24
    template: "When {io} and {subject} reached the station, {subject} handed a {thing} to"
    source: "When {subject} and {io} reached the station, {subject} handed a {thing} to"
  station_subject_first:
    <<: *pair
    template: "When {subject} and {io} reached the station, {subject} handed a {thing} to"
    source: "When {io} and {subject} reached the station, {subject} handed a {thing} to"
  lunch_io_first:
    <<: *pair
    template: "After {io} and {subject} had eaten lunch in the park, {subject} gave a {thing} to"
    source: "After {subject} and {io} had eaten lunch in the park, {subject} gave a {thing} to"
  lunch_subject_first:
    <<: *pair
    template: "After {subject} and {io} had eaten lunch in the park, {subject} gave a {thing} to"
    source: "After {io} and {subject} had eaten lunch in the park, {subject} gave a {thing} to"
  river_io_first:
    <<: *pair
    template: "Then, {io} and {subject} took a long walk by the river. {subject} wanted to give a {thing} to"
    source: "Then, {subject} and {io} took a long walk by the river. {subject} wanted to give a {thing} to"
  river_subject_first:
    <<: *pair
    template: "Then, {subject} and {io} took a long walk by the river. {subject} wanted to give a {thing} to"
    source: "Then, {io} and {subject} took a long walk by the river. {subject} wanted to give a {thing} to"

  # The same sentences with three unrelated names, on which there is no task.
  station_unrelated:
    <<: &unrelated {slots: {a: *names, b: *names, c: *names, thing: *things}, distinct: [a, b, c], sample: 64}
    template: "When {a} and {b} reached the station, {c} handed a {thing} to"
  lunch_unrelated:
    <<: *unrelated
    template: "After {a} and {b} had eaten lunch in the park, {c} gave a {thing} to"
  river_unrelated:
    <<: *unrelated
    template: "Then, {a} and {b} took a long walk by the river. {c} wanted to give a {thing} to"
