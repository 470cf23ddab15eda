"""A sweep's figures, sized for the text width of a two-column paper."""
