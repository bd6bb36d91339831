"""`python -m offnominal_training` is `offnominal-train`, for where that is not on the PATH."""

from offnominal_training.cli import main

if __name__ == "__main__":
    main(prog_name="offnominal-train")
