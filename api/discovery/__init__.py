"""Where services can be reached: as a list, and in the forms that other programs poll."""
