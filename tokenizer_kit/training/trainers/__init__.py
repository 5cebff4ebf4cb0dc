"""A module for each row of `train.TRAINERS`."""
