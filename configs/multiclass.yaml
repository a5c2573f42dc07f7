# SYNTHETIC data (data/generate.py). Does the new model put people in the same three risk bands as
# the model in service, and equally often for both sexes?
name: multiclass
source: data/loans.csv
task: multiclass
columns: {label: band_in_service, prediction: band}
prepare:
  - bin: {column: score, edges: [0.4, 0.7], labels: [high, medium, low], into: band}
  - bin:
      column: champion_score
      edges: [0.4, 0.7]
      labels: [high, medium, low]
      into: band_in_service
groups: [sex]

checks:
  - name: bands-mostly-agree
    formula: accuracy >= 0.5
  - name: high-risk-is-recognised
    formula: recall("high") >= 0.8
  - name: each-band-alike
    parity: equalized_odds
    by: sex
    max_gap: 0.1
  - name: bands-spread-alike
    formula: tv(predicted, sex == "Female", sex == "Male") <= 0.1
