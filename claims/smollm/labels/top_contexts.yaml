# The features are the first 24 of a seeded shuffle that fire in at least 60 documents. A model wrote each label from
# the feature's 8 top contexts alone, before any was tested.
claim: Most labels that are written from top contexts are right
checks:
  - explains:
      name: over the whole range
      labels: labels.csv
      above: 0.7
      share_of_features: 50%
      expect: inconclusive
      reason: Of 24 labels, 1 holds, 8 are refuted and 15 are undecided.
  - explains:
      name: better than chance
      labels: labels.csv
      above: 0.5
      share_of_features: 50%
      tags: aside
      expect: inconclusive
      reason: Exactly half are shown to be better than chance, and particular to their feature.
