# SYNTHETIC data (data/incident/generate.py). A lender's audit on the night that it starts to fail.
# docs/after-the-alarm.md follows it to the fix.
name: incident
source: data/incident/march.parquet
time: applied_on
baseline: {source: data/incident/validation.parquet}
features: [channel, income, tenure]

columns: {score: score}
threshold: 0.5
positive_is: favourable
groups: [sex]

checks:
  - name: four-fifths
    parity: demographic_parity
    by: sex
    min_ratio: 0.8
