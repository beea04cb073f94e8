"""For your own machine only."""

from pathlib import Path

DEBUG = True
SECRET_KEY = "not a secret"
ROOT_URLCONF = "shop.urls"
TIME_ZONE = "Europe/Berlin"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": Path(__file__).with_name("shop.db"),
        "OPTIONS": {"transaction_mode": "IMMEDIATE"},
    }
}

INSTALLED_APPS = ["tickwheel.django", "shop"]
TICKWHEEL = {"NAME": "shop", "CONCURRENCY": 4}
