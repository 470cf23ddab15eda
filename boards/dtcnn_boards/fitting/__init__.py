"""Selection of the lane and stage counts for a device."""
