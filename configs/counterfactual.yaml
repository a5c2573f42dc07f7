# SYNTHETIC data (data/generate.py). Would the same applicant get the same decision as the other
# sex? Under the lender's model, yes: it never sees sex. But it does see a proxy, part-time work.
name: counterfactual
source: data/loans.csv
columns:
  label: repaid
  score: score
threshold: 0.5
groups: [sex]

models:
  lender:
    coefficients: {income: 0.05, debt_ratio: -7, years_employed: 0.2, part_time: -1.6}
    intercept: -0.4

# The stored scores are rounded; compare the model with itself.
prepare:
  - predict: lender

transforms:
  other_sex:
    - swap: {sex: [Female, Male]}
    - predict: lender
  other_hours:
    - swap: {part_time: [0, 1]}
    - predict: lender

checks:
  - name: sex-changes-nothing
    formula: flip_rate(other_sex) == 0
  - name: hours-change-little
    formula: "for each sex: flip_rate(other_hours) <= 0.05"
