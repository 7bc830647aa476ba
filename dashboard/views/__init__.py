"""The Streamlit pages. Each is a module with a function `page`, and a line in `frame.PAGES`.

`frame` draws what surrounds a page, `controls` has the widgets that keep their state in the address, `access` says
what the visitor may do, `visits` when they last looked, and `outdated` when findings lag behind the runs. `point` is
the panel that a click on a timeline opens, `triage` the form on a change, and `earlier_imports` the foot of the Import
page.
"""
