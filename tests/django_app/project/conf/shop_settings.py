"""A test adds its own settings as JSON in the variable SHOP."""

import json
import os

SECRET_KEY = "test"
DEBUG = True
INSTALLED_APPS = ["shop", "tickwheel.django"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
globals().update(json.loads(os.environ["SHOP"]))
