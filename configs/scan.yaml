# SYNTHETIC data (data/generate.py). Nobody tells the audit where to look, and it finds that the
# model turns down part-time workers who would repay.
name: scan
source: data/loans.csv
columns:
  label: repaid
  score: score
threshold: 0.5
min_group_size: 30

checks:
  - name: nobody-is-overlooked
    scan: false_negative_rate
    over: [sex, age, region, part_time]
    depth: 3
    max_gap: 0.05

  # This one passes, and says how large a gap it could have missed.
  - name: no-age-or-region-is-overlooked
    scan: false_negative_rate
    over: [age, region]
    depth: 2
    max_gap: 0.05
