claim: Features 3997, 13700 and 11444 are nearly orthogonal
source: arXiv:2605.03160v1, Appendix K
checks:
  - orthogonal: {name: decoder cosines, features: [3997, 13700, 11444], below: 0.02, live_only: true, tags: published}
