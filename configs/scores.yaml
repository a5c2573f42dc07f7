# SYNTHETIC data (data/generate.py). The scores themselves, taken as probabilities: they rank well
# for both sexes, but are too low for women.
name: scores
source: data/loans.csv
columns: {label: repaid, score: score}
threshold: soft
groups: [sex]

checks:
  - name: ranks-well
    formula: "for each sex: auc >= 0.7"
  - name: calibrated
    formula: "for each sex: calibration_error <= 0.05"
  - name: expected-approvals-alike
    parity: demographic_parity
    by: sex
    min_ratio: 0.8
