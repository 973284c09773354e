"""What ordinary, unrandomised traffic suggests: rankings, recommendations and experiments worth starting."""
