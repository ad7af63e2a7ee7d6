"""One module for each group of commands, with an `execute_command` function that returns the exit status."""
