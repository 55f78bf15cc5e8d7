"""Stores each order that waits in Redis, and writes its receipt."""

from pathlib import Path

from clients import redis, sql

while True:
    # An order stays in the queue until it is done, so a crash loses none.
    order = redis("BLMOVE", "orders", "orders", "LEFT", "LEFT", "5")
    if order is None:
        continue
    number, item = order.split()
    sql("INSERT INTO orders (id, item) VALUES ($1, $2) ON CONFLICT DO NOTHING", number, item)
    draft = Path("/receipts/draft")
    draft.write_text(f"Receipt {number}: one {item}\n")
    draft.replace(f"/receipts/{number}.txt")
    redis("LREM", "orders", "1", order)
    print(f"Stored order {number}: {item}", flush=True)
