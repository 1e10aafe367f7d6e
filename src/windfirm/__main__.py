"""Run the command line as ``python -m windfirm``."""

from windfirm.cli import main

if __name__ == "__main__":
    main(prog_name="windfirm")
