# SYNTHETIC data (data/generate.py). With `confidence`, checks judge the population that these
# 4,000 applicants stand for. A check that the rows cannot settle is inconclusive, and says how
# many more it would take.
name: confidence
source: data/loans.csv
columns:
  label: repaid
  score: score
threshold: 0.5
groups: [sex, region]
confidence: 0.95

transforms:
  champion:
    - use: {score: champion_score}

checks:
  - name: regions-alike
    parity: demographic_parity
    by: region
    min_ratio: 0.8

  # True of these rows, but too close to call for the population.
  - name: regions-very-alike
    parity: demographic_parity
    by: region
    max_gap: 0.05

  - name: four-fifths-by-sex
    parity: demographic_parity
    by: sex
    min_ratio: 0.8

  # Both models judge the same people, so the interval is paired.
  - name: no-wider-gap-than-the-champion
    formula: change(gap(recall by sex) from champion) <= 0.02
    confidence: 0.99
