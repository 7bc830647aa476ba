"""From the runs of many series to the changes that people see. `find.analyse` takes a snapshot through all of it:

summaries, series/   what each series says by itself: its findings
fleet, grouping      which findings are believed, and which of them are one change
discoveries          how many suspicions a large fleet can list
ends                 series that a twin replaced, or that stopped
triaged              which findings belong to the changes that people have judged
cause                code or machine, from controls, `environments` and `libraries`
text                 the headline, the evidence and the report
records              which stored change each new one continues
thresholds           the tuned numbers of all but series/
"""
