"""`python -m metalith` is the `metalith` command."""

from metalith.cli import main

if __name__ == "__main__":
    main()
