# SYNTHETIC data (data/generate_fields.py). A fair-lending review of a model for car loans.
# The bounds are examples, and no law sets them. See docs/lending.md.
name: lending
source: data/credit.csv
columns: {score: score}
threshold: 0.6
positive_is: favourable

about:
  purpose: Approves or declines applications for car loans.
  owner: Model risk
  data: 6,000 synthetic applications. Race is not on file, and is estimated from surname and address.
  limitations: Declined applicants have no outcome, so this review is of decisions and scores alone.

prepare:
  - bin: {column: age, edges: [25, 45, 62], labels: [Under 25, 25 to 44, 45 to 61, 62 and over]}
probabilities:
  race: {Black: p_black, Hispanic: p_hispanic, White: p_white}
groups: [sex, age]

checks:
  - name: approvals-by-sex
    description: The adverse impact ratio of women to men.
    parity: positive_rate
    by: sex
    reference: Male
    direction: below
    min_ratio: 0.9
  - name: approvals-by-age
    description: The adverse impact ratio of each age to the middle-aged.
    parity: positive_rate
    by: age
    reference: 45 to 61
    direction: below
    min_ratio: 0.9
  - name: approvals-by-race
    description: The adverse impact ratio to White applicants, with race estimated.
    parity: positive_rate
    by: race
    reference: White
    direction: below
    min_ratio: 0.85
  - name: scores-by-sex
    description: Scores also set the price, so they must be alike whatever the cut.
    parity: mean_score
    by: sex
    reference: Male
    direction: below
    max_smd: 0.3
  - name: like-for-like
    description: Are women and men with the same income and debt approved alike?
    parity: positive_rate
    by: sex
    reference: Male
    adjust: [income, debt_ratio]
    max_gap: 0.02
    confidence: 0.95
