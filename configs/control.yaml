# SYNTHETIC data (data/generate.py). Women are approved far less often, but not when compared with
# men who work the same hours. That locates the cause. It does not show that the cause is fair, so
# the audit warns that the second check's outcome rests on its control.
name: control
source: data/loans.csv
columns:
  label: repaid
  score: score
threshold: 0.5
groups: [sex]

checks:
  - name: pooled
    parity: demographic_parity
    by: sex
    min_ratio: 0.8
  - name: like-with-like
    parity: demographic_parity
    by: sex
    min_ratio: 0.8
    control: part_time
