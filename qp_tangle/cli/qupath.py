"""The qupath commands."""

from cyclopts import App

app = App(name="qupath", help="Work with QuPath projects.")
