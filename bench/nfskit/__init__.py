"""The parts of bench/nfs."""
