"""Stands in for the shop's database. A file that begins with `_` is only for its neighbours to import."""

ORDERS = {
    "A100": {"title": "Things Fall Apart", "total_usd": 12.5, "status": "packing"},
    "A200": {"title": "The Left Hand of Darkness", "total_usd": 84.0, "status": "delivered"},
}
