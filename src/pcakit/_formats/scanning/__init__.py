"""The parts of a `Request`: its settings, its files, the stages of opening them, and the replay of a model's way."""
