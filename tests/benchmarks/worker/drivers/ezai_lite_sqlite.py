from ezai_lite import SQLiteStore

from . import ezai_lite as plain


def build(*script):
    return plain.build(*script, store=SQLiteStore("ezai_lite.db"))
