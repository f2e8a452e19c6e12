"""The release's number. It lives in the code so that a vendored copy knows it too."""

__version__ = "0.2.0"
