"""`covey dev`: a whole cluster on one machine, under one supervising process."""
