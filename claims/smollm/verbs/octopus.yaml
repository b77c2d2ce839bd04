# The study that `octopus-check attribute claims/smollm/verbs --prompts agreement` was run on.
chat: false
prompts:
  agreement:
    template: "The {noun.many} {place} the {other}"
    source: "The {noun.one} {place} the {other}"
    answer: " are"
    foils: [" is"]
    slots:
      noun: {file: nouns.csv}
      place: [near, behind, beside, under, outside]
      other: [house, tree, bridge, wall, station, school, gate, window]
    sample: 128
