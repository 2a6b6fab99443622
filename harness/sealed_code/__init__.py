"""Load and call users' sealed functions, so that their results depend only on their source and arguments."""
