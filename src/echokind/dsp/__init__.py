"""Signal processing in torch, on stacks of shape (batch, channels, length). IQ has two channels, I and Q."""
