# SYNTHETIC data (data/generate.py). Do decisions survive small errors in the application form?
# The lender's model is linear, so the attack finds the worst world of the whole ball.
name: robustness
source: data/loans.csv
columns:
  label: repaid
  score: score
threshold: 0.5

models:
  lender:
    coefficients: {income: 0.05, debt_ratio: -7, years_employed: 0.2, part_time: -1.6}
    intercept: -0.4

# The stored scores are rounded; compare the model with itself.
prepare:
  - predict: lender

transforms:
  typos:
    - noise:
        columns: [income, debt_ratio]
        radius: 1
        scale: {income: 2, debt_ratio: 0.02}
        bounds: {income: [0, null], debt_ratio: [0, 1]}
    - predict: lender
  worst:
    - attack:
        model: lender
        columns: [income, debt_ratio]
        radius: 1
        scale: {income: 2, debt_ratio: 0.02}
        bounds: {income: [0, null], debt_ratio: [0, 1]}

relations:
  noisy: {worlds: [typos], repeats: 5}
  near: {worlds: [self, worst]}

checks:
  - name: few-decisions-flip
    formula: flip_rate(typos) <= 0.03
  - name: repayers-approved-despite-typos
    robustness: noisy
    at_least: 0.68
  # Random errors cancel out. The worst errors of the same size do not.
  - name: repayers-approved-at-worst
    robustness: near
    at_least: 0.68
  # This pass is a certificate: no errors of that size can break it.
  - name: accurate-at-worst
    formula: "after worst: accuracy >= 0.6"
