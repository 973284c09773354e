"""How each topic's results print in the terminal."""
