"""The package's logger. It is named after the package as imported, so a renamed copy has its own."""

import logging

log = logging.getLogger(__name__.rsplit(".", 2)[0])
