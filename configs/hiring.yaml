# SYNTHETIC data: the counts in data/applicants.csv are made up. A screening tool's decisions over
# one year, tabulated as New York City's Local Law 144 asks, and tested by the four-fifths rule.
name: hiring
source: data/applicants.csv
prepare:
  - count_table: {applicants: applicants, selected: selected}
positive_is: favourable

hiring:
  sex: sex
  race: race
  exclude_under_2_percent: true

# The law sets no pass mark. These checks are the employer's own.
groups: [[sex, race]]
min_group_size: 100
checks:
  - name: four-fifths-by-sex
    parity: four_fifths
    by: sex
  - name: four-fifths-by-race
    parity: four_fifths
    by: race
