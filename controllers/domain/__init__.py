"""Pure decisions and indexes that controllers and the API share."""
