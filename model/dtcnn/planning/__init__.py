"""The structure of a core, which the generator builds and `dtcnn.cost` counts."""
