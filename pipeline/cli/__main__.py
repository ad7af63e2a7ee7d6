"""`python -m pipeline.cli` is the `peripheral` command."""

from pipeline.cli.main import main

main()
