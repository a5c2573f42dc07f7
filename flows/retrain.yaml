# The gate of retrain.py, on SYNTHETIC data. The flow hands over both models and the held-out rows.
name: retrain
output: ../audits
columns: {label: repaid}
threshold: 0.5
groups: [sex]

prepare: [predict: challenger]
transforms:
  champion: [predict: champion]
  other_sex: [swap: sex, predict]

checks:
  - {name: as-accurate, no_worse: accuracy, margin: 0.02}
  - {name: as-fair-by-sex, no_worse: equal_opportunity, by: sex, margin: 0.03}
  - {name: sex-decides-no-more, formula: change(flip_rate(other_sex) from champion) <= 0.01}
