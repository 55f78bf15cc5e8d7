"""Brings the database up to date. It is safe to run again."""

from clients import sql

sql("""
    CREATE TABLE IF NOT EXISTS orders (
        id bigint PRIMARY KEY,
        item text NOT NULL,
        placed timestamptz NOT NULL DEFAULT now()
    )
""")
print("The database is up to date.")
