# SYNTHETIC data (data/generate.py). The StatEL paper's properties of performance and fairness,
# as presets and as the paper writes them. robustness.yaml and targeted_attack.yaml have the rest.
name: properties
source: data/loans.csv
columns: {label: repaid, score: score}
threshold: 0.5
groups: [sex]

transforms:
  held_out:
    - filter: synthetic_id > 3000

checks:
  - {name: precision, performance: precision, at_least: 0.75}
  - {name: recall, performance: recall, at_least: 0.65}
  - {name: accuracy, performance: accuracy, at_least: 0.65}
  - {name: generalization, generalization_error: 0.35, after: held_out}

  - {name: independence, parity: demographic_parity, by: sex, max_gap: 0.1}
  - {name: separation, parity: equalized_odds, by: sex, max_gap: 0.1}
  - {name: equal-opportunity, parity: equal_opportunity, by: sex, max_gap: 0.1}
  - {name: sufficiency, parity: sufficiency, by: sex, max_gap: 0.1}

  - name: independence-as-a-distance
    formula: tv(predicted, sex == "Female", sex == "Male") <= 0.1
  - name: equal-opportunity-as-a-distance
    formula: 'given actual: tv(predicted, sex == "Female", sex == "Male") <= 0.1'
  - name: debts-alike
    formula: winf(debt_ratio, sex == "Female", sex == "Male") <= 0.15
