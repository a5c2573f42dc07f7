# SYNTHETIC data (data/generate.py). The score as an estimate of the amount that is repaid, in
# thousands: it falls short for women.
name: regression
source: data/loans.csv
task: regression
columns: {label: amount_repaid, prediction: amount_expected}
prepare:
  - derive:
      amount_repaid: repaid * income / 4
      amount_expected: score * income / 4
groups: [sex, region]

checks:
  - name: errors-are-small
    generalization_error: 30
  - name: errors-alike-by-region
    parity: mean_absolute_error
    by: region
    min_ratio: 0.9
  - name: unbiased-for-each-sex
    formula: "for each sex: mean_error in [-1, 1]"
