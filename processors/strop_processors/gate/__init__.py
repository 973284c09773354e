"""What is proposed, applied, watched and rolled back."""
