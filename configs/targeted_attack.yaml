# SYNTHETIC data (data/generate.py). How many applicants who go on to default could win approval
# by shading their income and debt? They cannot fake their years in work or their hours.
name: targeted-attack
source: data/loans.csv
columns:
  label: repaid
  score: score
threshold: 0.5

models:
  lender:
    coefficients: {income: 0.05, debt_ratio: -7, years_employed: 0.2, part_time: -1.6}
    intercept: -0.4

transforms:
  shaded:
    - attack:
        model: lender
        target: 1
        immutable: [years_employed, part_time]
        norm: l2
        radius: 1
        scale: {income: 10, debt_ratio: 0.1}
        bounds: {debt_ratio: [0, 1]}

relations:
  near: {worlds: [self, shaded]}

checks:
  - name: few-defaulters-approved
    formula: false_positive_rate <= 0.35
  - name: few-defaulters-can-cheat
    robustness: near
    class: 0
    target: 1
    at_most: 0.35
