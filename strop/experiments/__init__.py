"""What the experiment and proposal commands share: finding things in the views, and printing them."""
