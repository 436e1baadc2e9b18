"""Each plot is a function that draws a frame on a blank figure, and says how to read it."""
