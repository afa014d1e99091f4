"""What a real camera adds to a perfect picture, with its own settings for each image."""
