"""The archive commands."""

from cyclopts import App

app = App(name="archive", help="Work with a Digital Slide Archive.")
