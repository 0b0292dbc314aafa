"""Classification of the point at which a search stopped."""
