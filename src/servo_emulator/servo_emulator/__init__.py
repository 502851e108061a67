"""Both servo protocols on a pseudo-terminal, moved by the simulated plant."""
