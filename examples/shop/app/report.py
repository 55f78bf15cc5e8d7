"""Prints what the last day's orders came to."""

from clients import sql

for item, count in sql("""
    SELECT item, count(*) FROM orders WHERE placed > now() - interval '1 day'
    GROUP BY item ORDER BY item
"""):
    print(f"{item}: {count}")
