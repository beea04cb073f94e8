"""Tickwheel as a Django app. It installs as `tickwheel.django`."""
