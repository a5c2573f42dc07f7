# The gate of after_retraining.py, on SYNTHETIC data. Each candidate's file holds its own scores
# and those of the model in service.
name: retraining
source: ../configs/data/loans.csv
output: ../audits
trigger:
  event: model.trained
  root: ../audits/.retraining/candidates
columns:
  label: repaid
  score: score
threshold: 0.5
groups: [sex]
expect_groups:
  sex: [Female, Male]

transforms:
  champion:
    - use: {score: champion_score}

checks:
  - name: as-accurate
    no_worse: accuracy
    margin: 0.02
  - name: as-fair-by-sex
    no_worse: equal_opportunity
    by: sex
    margin: 0.03
