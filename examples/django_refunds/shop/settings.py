"""Settings for trying the shop on this machine. SHOP_DATA names the folder for its two database files."""

import os
from pathlib import Path

DATA = Path(os.environ["SHOP_DATA"])

AGENT_MODEL = os.environ.get("MODEL") or None
AGENT_JOURNAL = DATA / "journal.db"  # never the shop's own file, which the request's transaction has locked

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA / "shop.db",
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 60},  # SQLite has no select_for_update
    }
}
DEBUG = True
SECRET_KEY = "insecure: for this example only"
ROOT_URLCONF = "shop.urls"
LOGIN_REDIRECT_URL = "/"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions", "shop"]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
