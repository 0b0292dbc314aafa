"""Maps between declared parameters and the coordinates of optimisers and samplers."""
