"""`python -m symjac` is the `symjac` command."""

from symjac.cli import main

if __name__ == "__main__":
    main()
