# SYNTHETIC data (data/nightly/generate.py). A model flags card payments as fraud. Who paid comes
# from a second table, and whether it was fraud from a third, up to 60 days later.
name: nightly
schedule: {cron: "0 2 * * *", timezone: America/New_York}
source:
  database: data/nightly/payments.sqlite
  # The dates count back from today, so the example is never stale.
  query: SELECT *, date('now', -days_ago || ' days') AS paid_on FROM payments
time: paid_on
window: 30d
join:
  - {source: data/nightly/customers.csv, key: customer_id}
  - {source: data/nightly/chargebacks.csv, key: payment_id, maturity: 60d, absent: negative}
output: ../audits
retention: 400d

columns:
  label: fraud
  score: risk
threshold: 50
groups: [sex]
expect_groups:
  sex: [Female, Male]

checks:
  # These need no label, so they look at the newest days.
  - name: flagged-alike
    parity: demographic_parity
    by: sex
    max_gap: 0.1
  - name: no-flood-this-week
    formula: positive_rate <= 0.4
    window: 7d

  # This needs the label, so its 30 days end 60 days ago.
  - name: honest-customers-alike
    parity: false_positive_rate
    by: sex
    max_gap: 0.1

  # It only warns until `fairpipe run` has published a passing run.
  - name: steady
    formula: change(positive_rate from previous) in [-0.05, 0.05]

  # A tight bound can be watched every night without crying wolf.
  - name: watch-the-gap
    monitor: demographic_parity
    by: sex
    max_gap: 0.02
