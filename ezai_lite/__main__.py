"""The command line, for `python -m`."""

from .cli import main

if __name__ == "__main__":
    raise SystemExit(main())
