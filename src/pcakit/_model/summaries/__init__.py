"""What a model keeps of its training rows for the outlier limits and the drift test. None of it is a row's own."""
