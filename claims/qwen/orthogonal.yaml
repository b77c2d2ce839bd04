claim: Features 29108, 26221 and 4405 are nearly orthogonal
source: arXiv:2605.03160v1, section 4.2
checks:
  - orthogonal: {name: decoder cosines, features: [29108, 26221, 4405], below: 0.25, live_only: true, tags: published}
  - reported:
      name: length of their sum
      summary: data/interventions/joint_norm_probe.json
      path: "results/coef={}/mean_perturb_norm"
      values: {1000: 1912}
      tags: published
