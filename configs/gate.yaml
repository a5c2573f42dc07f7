# SYNTHETIC data (data/generate.py). May a lender's retrained model replace the one in service?
# Each row holds both models' scores. The new one is accurate enough, but is blocked: it approves
# far fewer of the women who go on to repay.
name: gate
source: data/loans.csv
columns:
  label: repaid
  score: score
threshold: 0.5
groups: [sex, region]
expect_groups:
  sex: [Female, Male]
confidence: 0.95

transforms:
  champion:
    - use: {score: champion_score}

checks:
  - name: as-accurate
    no_worse: accuracy
    margin: 0.07
  - name: as-fair-by-sex
    no_worse: equal_opportunity
    by: sex
    margin: 0.02
  - name: few-decisions-change
    formula: flip_rate(champion) <= 0.4
