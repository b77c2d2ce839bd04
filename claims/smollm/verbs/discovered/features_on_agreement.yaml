# Found on other prompts of 'agreement'. These checks are judged on prompts that the search did not see.
claim: Patching features 1332, 1875, 266 lowers answer_margin on fillings of "The {noun.many} {place} the {other}"
seed: 1
prompts:
  unseen_by_attribute: {file: features_on_agreement.jsonl}
sweeps:
  clean: {generate: false, prompts: unseen_by_attribute}
  together:
    generate: false
    features: [1332, 1875, 266]
    mode: patch
    positions: all
    prompts: unseen_by_attribute
  each:
    generate: false
    each_feature: [1332, 1875, 266]
    mode: patch
    positions: all
    prompts: unseen_by_attribute
checks:
  - exceeds:
      name: by more than 2.6 together
      metric: answer_margin
      of: {sweep: clean}
      over: {sweep: together}
      by: 2.6
  - exceeds:
      name: most of them alone too
      metric: answer_margin
      of: {sweep: clean}
      over: {sweep: each}
      share_of_features: 50%
