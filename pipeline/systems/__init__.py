"""The judges and routers that `--model` chooses between."""
