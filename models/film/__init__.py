"""Chest films: reading them, refusing what is not one, and scoring them for opacities in both lungs."""
