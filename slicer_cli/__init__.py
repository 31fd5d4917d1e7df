"""The HistomicsUI tasks, installed as qp_tangle.slicer_cli."""
