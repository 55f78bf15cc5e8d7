"""What runs a controller: its base class, leader election, the work queue and the loops."""
