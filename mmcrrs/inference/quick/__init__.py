"""The parts with which `speeding.speed_up` rebuilds a network for a CPU. They can only predict."""
