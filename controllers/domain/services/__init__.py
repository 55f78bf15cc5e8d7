"""A service's slots and versions, and the reasons that its status gives."""
