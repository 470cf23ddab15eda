"""The search for taps, functions and step sizes that give the same output with fewer LUTs."""
