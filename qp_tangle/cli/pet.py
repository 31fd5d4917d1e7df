"""The pet commands."""

from cyclopts import App

app = App(name="pet", help="Score tau-PET scans with THETA.")
