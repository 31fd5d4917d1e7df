"""The cohort commands."""

from cyclopts import App

app = App(name="cohort", help="Statistics over many slides.")
