# The paper's 26 heads keep 87% of the logit difference, with every other head at its mean on unrelated names.
claim: A circuit of 26 heads suffices for most of the logit difference
source: arXiv:2211.00593, faithfulness
sweeps:
  clean: &read
    generate: false
    prompts: [station_io_first, station_subject_first, lunch_io_first, lunch_subject_first, river_io_first,
      river_subject_first]
  no_heads: &ablated
    <<: *read
    components: heads
    mode: mean
    mean_of: [station_unrelated, lunch_unrelated, river_unrelated]
    mean_by: position
  circuit:
    <<: *ablated
    complement: true
    components:
      # Name movers, their backups, the negative ones, and S-inhibition.
      - components: [L9H9, L9H6, L10H0, L9H0, L9H7, L10H1, L10H2, L10H6, L10H10, L11H2, L11H9, L10H7, L11H10, L7H3,
          L7H9, L8H6, L8H10]
        positions: last
      # Induction and duplicate token.
      - components: [L5H5, L5H8, L5H9, L6H9, L0H1, L0H10, L3H0]
        positions: {field: subject, occurrence: 2}
      # Previous token.
      - components: [L2H2, L4H11]
        positions: {field: subject, occurrence: 1, token: after}
  random: {<<: *read, random_components: 19, match: circuit}
checks:
  - recovers: &faithful
      name: over three quarters
      metric: answer_margin
      of: circuit
      from: no_heads
      to: clean
      above: 75%
      tags: published
  - exceeds: {name: more than random circuits, metric: answer_margin, of: circuit, over: random, tags: robustness}
  - recovers:
      <<: *faithful
      name: over three quarters however the rest is ablated
      vary: {ablation: [zero, resample]}
      tags: robustness
      expect: refuted
      reason: The circuit keeps 60% when the other heads are resampled, and nothing when they are zeroed. Miller and
        others (arXiv:2407.08734) also find that faithfulness depends on the ablation.
