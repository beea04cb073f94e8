import os

os.environ["DATABASE_URL"] = "sqlite+aiosqlite://"  # in memory, and new for each test
