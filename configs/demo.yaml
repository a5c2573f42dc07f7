# SYNTHETIC data (data/generate.py). A lender's new model never sees an applicant's sex, and meets
# its accuracy target. Yet it approves far fewer women, because it penalises part-time work.
name: demo
source: data/loans.csv
columns:
  label: repaid
  score: score
threshold: 0.5
positive_is: favourable
groups: [sex, region, [sex, region]]
min_group_size: 30
expect_groups:
  sex: [Female, Male]

transforms:
  lenient:
    - threshold: 0.4

checks:
  # The model looks good, and treats the regions alike.
  - name: accurate
    formula: accuracy >= 0.65
  - name: regions-alike
    parity: demographic_parity
    by: region
    min_ratio: 0.8

  # But women are approved less often, also those who go on to repay.
  - name: four-fifths-by-sex
    parity: demographic_parity
    by: sex
    min_ratio: 0.8
  - name: equal-opportunity-by-sex
    parity: equal_opportunity
    by: sex
    max_gap: 0.05

  # A lower bar does not close the gap.
  - name: a-lower-bar-would-do
    formula: "after lenient: gap(recall by sex) <= 0.05"
    severity: warn

  # Among full-time workers there is none, which points at the cause.
  - name: alike-among-full-timers
    formula: "given part_time == 0: gap(recall by sex) <= 0.05"
