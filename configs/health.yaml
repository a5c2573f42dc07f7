# SYNTHETIC data (data/generate_fields.py). A validation of a model of readmission, group by group.
# The bounds are examples, and no guideline sets them. See docs/health.md.
name: health
source: data/patients.csv
columns: {label: readmitted, score: risk}
threshold: 0.1

about:
  purpose: Offers a nurse's visit to patients whose risk of readmission is 10% or more.
  owner: Clinical governance
  data: 15,000 synthetic discharges, none of them used to fit the model.
  limitations: A readmission to another hospital is not seen.

prepare:
  - bin: {column: age, edges: [60, 80], labels: [Under 60, 60 to 79, 80 and over]}
groups: [age, sex]

checks:
  - name: right-number-of-events
    description: Do the risks add up to about as many readmissions as happened?
    performance: oe_ratio
    by: age
    at_least: 0.8
    at_most: 1.25
    confidence: 0.95
  - name: right-level
    description: Are the risks at the right level throughout?
    performance: calibration_intercept
    by: age
    at_least: -0.25
    at_most: 0.25
  - name: right-spread
    description: Are high and low risks as far apart as they should be?
    performance: calibration_slope
    by: age
    at_least: 0.8
    at_most: 1.2
  - name: ranks-well
    description: Did the patients who returned have the higher risks?
    performance: auc
    by: age
    at_least: 0.7
  - name: small-errors
    description: Are the risks as close to the outcomes for women as for men?
    parity: brier_score
    by: sex
    max_gap: 0.02
  - name: worth-using
    description: Does acting on the model beat visiting no one?
    performance: net_benefit
    by: age
    at_least: 0
    confidence: 0.95
  - name: finds-both-sexes
    description: Of those who returned, were women offered a visit as often as men?
    parity: equal_opportunity
    by: sex
    max_gap: 0.1
