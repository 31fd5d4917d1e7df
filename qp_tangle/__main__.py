"""`python -m qp_tangle`, which is how torchrun starts the command."""

from qp_tangle.cli.main import main

main()
