"""Running means of losses."""
