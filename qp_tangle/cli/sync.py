"""The sync command."""

from cyclopts import App

app = App(name="sync", help="Sync a QuPath project with an archive folder, both ways.")
