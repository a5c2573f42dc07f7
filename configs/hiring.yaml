# SYNTHETIC data: the counts in data/applicants.csv are made up. A screening tool's decisions over
# one year, tabulated as New York City's Local Law 144 asks. See docs/hiring.md.
name: hiring
source: data/applicants.csv
prepare:
  - count_table: {applicants: applicants, selected: selected}
positive_is: favourable

about:
  purpose: Chooses which applicants get an interview.
  data: Synthetic counts of one year's applicants for two jobs.
  limitations: Sex and race are as the applicants gave them, and some gave none.

hiring:
  sex: sex
  race: race
  by: job
  exclude_under_2_percent: true
  summary:
    tool: An example screening tool
    distribution_date: 2025-01-06
    data: Synthetic counts that stand for the employer's own applicants in 2025.
    exclusions: Each is under 2% of the applicants, too few for a stable ratio.

# The law sets no pass mark. These checks are the employer's own, and may be left out.
checks:
  - name: four-fifths-by-sex
    description: Is each sex selected at four fifths of the other's rate, or more?
    parity: four_fifths
    by: sex
  - name: four-fifths-by-race
    description: Is each race or ethnicity selected at four fifths of the highest rate, or more?
    parity: four_fifths
    by: race
